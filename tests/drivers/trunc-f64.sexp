;; miscompiled by: Mesa 22.3, Mesa 26.2
;; only with: AVX2
;; Where the lanes' values differ, lavapipe leaves a large f64 as it is.
(module trunc-f64
  (buffer x (array f64))

  (kernel main :workgroup 2
    (store x (local-index) (trunc (load x (local-index))))))

(data x 1.5 2147483648.5)
(run main)
(expect x 1 2147483648)
