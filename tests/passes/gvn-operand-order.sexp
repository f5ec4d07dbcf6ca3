;; passes: gvn
;; unchanged: only the factors of an `fma` may swap.
(module gvn-operand-order
  (func both ((x f32) (y f32) (z f32)) (values f32 f32)
    (values (fma x y z) (fma z y x))))

(expect (call both 2 3 5) 11 17)
