;; passes: mem2reg
(func sum-odd ((n i32)) (vec 2 i32)
  (var totals (vector 0 0))
  (var last i32)
  (for :label trips (i 0 n)
    (store last i)
    (when (= (rem i 2) 0) (continue trips))
    (store totals :x (+ (load totals :x) (load last))))
  (if (> n 3) (store totals :y 1) (store last 0))
  (load totals))

(expect (call sum-odd 6) 9 1)
