;; y = a·x + y: one invocation for each element. The place to start.
(module saxpy
  (buffer x (array f32) :read-only)
  (buffer y (array f32))
  (push-constant a f32)

  (kernel main :workgroup 256
    (let i (global-id :x))
    ;; Four workgroups are 1,024 invocations, so the last 24 must do nothing.
    (when (< i (array-length y))
      (store y i (+ (* (load a) (load x i)) (load y i))))))

(data x (iota 1000))
(data y (repeat 1000 1.0))
(data a 2.0)
(run main :groups 4)
(expect y :at 0 (1.0 3.0 5.0))
(expect y (iota 1000 :from 1 :step 2))
