;; passes: simplify
;; unchanged: each of these is an identity of real numbers, but not of floats; and a signed quotient is no shift.
(module floats
  (func identities ((x f32) (n i32)) (values f32 f32 f32 bool i32)
    (values (+ x 0.0) (* x 0.0) (- x x) (= x x) (/ n 2))))

(expect (call identities -0.0 -1) 0.0 -0.0 0.0 true 0)
(expect (call identities nan 0) nan nan nan false 0)
