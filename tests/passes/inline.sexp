;; passes: inline,dce
(module inline
  (buffer out (array i32))

  (func twice ((x i32)) i32
    (let sum (+ x x))
    sum)

  (func at-most-ten ((x i32)) i32
    (when (> x 10) (return 10))
    (call twice x))

  (kernel main :workgroup 2
    (let sum (* 11 (i32 (global-id :x))))
    (store out (global-id :x) (+ (call at-most-ten (+ sum 3)) sum))))

(data out 0 0)
(run main)
(expect out 6 21)
