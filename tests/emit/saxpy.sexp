;; Strict floats, a push constant and a runtime array.
(module saxpy
  (buffer x (array f32) :read-only)
  (buffer y (array f32))
  (push-constant a f32)

  (kernel main :workgroup 64
    (let i (global-id :x))
    (when (< i (array-length y))
      (store y i (+ (* (load a) (load x i)) (load y i))))))

(data x 1 2)
(data y 10 20)
(data a 3)
(run main)
(expect y 13 26)
