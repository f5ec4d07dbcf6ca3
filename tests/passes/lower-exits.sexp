;; passes: lower-exits
(func search ((n i32)) i32
  (if :label found (> n 0)
    (do
      (for :label rows (a 0 4)
        (for (b 0 4)
          (when (= (* a b) n) (exit found (+ (* 10 a) b)))
          (when (> b a) (continue rows))))
      -1)
    0))

(expect (values (call search 6) (call search 7) (call search 0)) 23 -1 0)
