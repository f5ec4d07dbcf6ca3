;; miscompiled by: Mesa 22.3
;; Lavapipe folds this with the first byte sign-extended over the others.
(module pack-literal-snorm
  (buffer x u32)
  (kernel main :workgroup 1
    (store x (pack-snorm4x8 (vector -1.0 -1.0 -1.0 -1.0) :floats fast))))

(run)
(expect x 0x81818181)
