;; passes: tidy
;; unchanged: each call may write what is loaded after it, and `steps` is assigned to twice.
(module tidy-keeps-order
  (buffer out (array i32))

  (func bump ((x (ptr local i32))) i32
    (store x (+ (load x) 1))
    (store out 1 (load x))
    (load x))

  (kernel main :workgroup 1
    (var steps i32 1)
    (let %1 (call bump steps))
    (store steps (* (load steps) %1))
    (let %2 (call bump steps))
    (store out 0 (- (load out 1) %2))))

(data out 9 9)
(run main)
(expect out 0 5)
