;; miscompiled by: Mesa 22.3
;; Lavapipe drops the sum, though it has been asked to keep the sign of zero.
(module negative-zero-plus-zero
  (buffer x f32)
  (kernel main :workgroup 1
    (store x (+ (load x) 0))))

(data x -0.0)
(run)
(expect x 0.0)
