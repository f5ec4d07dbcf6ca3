;; passes: define-shuffles
;; on devices: check only, since a subgroup may have fewer than four lanes
(module define-shuffles
  (buffer out (array (vec 4 u32)))
  (kernel main :workgroup 4
    (let x (+ (lane-id) 10))
    (when (!= x 12)
      (store out
        (local-index)
        (vector (shuffle-up x 1) (shuffle-down x 1) (quad-swap x 2) (rotate x 1 4))))))

(data out (zeros 16))
(expect-fault undefined (run main))
(set :passes define-shuffles)
(run main)
(expect out (0 11 0 11) (10 0 13 0) (0 0 0 0) (0 0 11 10))
