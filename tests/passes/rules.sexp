;; passes: rules
(rule double (* ?x 2) (+ ?x ?x))
(rule drop-zero (+ ?x 0.0) ?x :floats fast)

(module rules
  (func both ((x f32)) (values f32 f32 f32)
    (values (* 2.0 x) (+ x 0.0 :floats fast) (+ x 0.0))))

(expect (call both 3) 6 3 3)
