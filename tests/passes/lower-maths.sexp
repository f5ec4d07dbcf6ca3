;; passes: lower-maths,fold,dce
(func power-of-two ((x f16)) f16
  (exp2 x))

(expect (call power-of-two 3) 8 :ulps 7)
