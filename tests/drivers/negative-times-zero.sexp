;; miscompiled by: Mesa 22.3
;; Lavapipe folds the product to +0, though it has been asked to keep the sign of zero.
(module negative-times-zero
  (buffer x f32)
  (kernel main :workgroup 1
    (store x (* (load x) 0))))

(data x -2)
(run)
(expect x -0.0)
