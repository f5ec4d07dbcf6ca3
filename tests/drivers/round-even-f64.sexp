;; miscompiled by: Mesa 22.3, Mesa 26.2
;; only with: AVX2
;; Where the lanes' values differ, lavapipe rounds an f64 tie toward zero: 1.5 gives 1.0.
(module round-even-f64
  (buffer x (array f64))

  (kernel main :workgroup 2
    (store x (local-index) (round-even (load x (local-index))))))

(data x 1.5 2.5)
(run main)
(expect x 2 2)
