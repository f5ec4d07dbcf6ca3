;; miscompiled by: Mesa 22.3
;; Lavapipe chooses -0.0, which is neither operand.
(module select-minus-one
  (buffer x f32)
  (kernel main :workgroup 1
    (store x (select (!= (u32 0) 0) -1.0 0.0))))

(data x 5)
(run)
(expect x 0.0)
