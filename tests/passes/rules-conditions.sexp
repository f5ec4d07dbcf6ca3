;; passes: rules
;; unchanged: 6 is no power of two, `n` is no constant, and the rule is not for signed integers.
(rule halve (/ ?x ?c) (shr ?x (find-lsb ?c)) (is ?x unsigned) (= (bit-count ?c) 1))

(module conditions
  (func quotients ((n u32) (signed i32)) (values u32 u32 i32)
    (values (/ n 6) (/ 64 n) (/ signed 4))))

(expect (call quotients 8 -7) 1 8 -1)
