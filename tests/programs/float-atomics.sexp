;; These sums are exact in any order.
(module float-atomics
  (buffer totals (array f32 3))

  (kernel main :workgroup 16
    (let x (f32 (global-id :x)))
    (atomic-add totals 0 x)
    (atomic-min totals 1 (- 4 x))
    (atomic-max totals 2 (* x 0.5))))

(run main :groups 2)
(expect totals 496 -27 15.5)
