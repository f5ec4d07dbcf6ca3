;; A module whose floats are free, but for one instruction.
(module fast-floats :floats fast
  (buffer v (array (vec 2 f32)))

  (kernel main :workgroup 1
    (store v 1 (+ (mix (load v 0) (load v 1) 0.5) 1 :floats strict))
    (store v 0 :x (dot (load v 0) (load v 1)))))

(data v (1 2) (3 4))
(run main)
(expect v (11 2) (3 4))
