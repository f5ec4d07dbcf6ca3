;; miscompiled by: SwiftShader
;; The angle of (1, -0) is a zero, but SwiftShader gives π.
(module atan2-negative-zero
  (buffer x (array f32))
  (kernel main :workgroup 1
    (store x 2 (abs (atan2 (load x 0) (load x 1))))))

(data x -0.0 1.0 5.0)
(run main)
(expect x -0.0 1.0 0.0)
