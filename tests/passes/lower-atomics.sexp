;; passes: lower-atomics
(module lower-atomics
  (buffer most f32)

  (kernel main :workgroup 4
    (atomic-max most (f32 (local-index)))))

(run main)
(expect most 3)
