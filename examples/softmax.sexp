;; Softmax over each row of four. `exp` and `/` are where devices legally differ from the reference, so
;; the expectation has a tolerance, and `sxir check` holds a difference against its legal range.
(module softmax
  (buffer rows (array (vec 4 f32)))

  (kernel main :workgroup 2
    (let i (global-id :x))
    (let row (load rows i))
    ;; Taking away the greatest keeps `exp` from overflowing.
    (let most (max (extract row :x) (extract row :y) (extract row :z) (extract row :w)))
    (let weights (exp (- row (vector most most most most))))
    (store rows i (scale weights (/ 1.0 (dot weights 1.0))))))

(data rows (1 2 3 4) (1000 1000 1000 1000))
(run main)
(expect rows (0.0320586 0.08714432 0.23688282 0.64391426) (repeat 4 0.25) :relative 1e-5)
