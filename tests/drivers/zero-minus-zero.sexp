;; miscompiled by: Mesa 22.3
;; Lavapipe makes this a negation, though it has been asked to keep the sign of zero.
(module zero-minus-zero
  (buffer x f32)
  (kernel main :workgroup 1
    (store x (- 0 (load x)))))

(data x 0.0)
(run)
(expect x 0.0)
