;; passes: tidy
;; As a shader compiler leaves it: variables at the top, arguments by pointer, and a block for each `continue`.
(module tidy
  (buffer out (array i32))

  (func twice ((x (ptr local i32))) i32
    (* 2 (load x)))

  (kernel main :workgroup 2
    (var sum i32)
    (var i i32)
    (var %1 i32)
    (let %2 (global-id))
    (store sum 0)
    (store i 0)
    (loop %3 ()
      (unless (<= (load i) 3) (exit %3))
      (block %4
        (when (= (load i) 1) (exit %4))
        (store %1 (load i))
        (let %5 (call twice %1))
        (store sum (+ (load sum) %5)))
      (store i (+ (load i) 1))
      (continue %3))
    (if (not (= (extract %2 :x) 0))
      (do
        (store out (extract %2 :x) (load sum))
        (return))
      (return))))

(data out 0 0)
(run main)
(expect out 0 10)
