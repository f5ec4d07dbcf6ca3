;; Composites as values.
(struct Pair (key u8) (values (array (vec 2 f32) 2)) (is-set bool))

(func pair ((key u8)) Pair
  (make Pair key (make (array (vec 2 f32) 2) (vector 1.0 2) (vector 3.0 4)) true))

(func pick ((p Pair) (i u32)) f32
  (extract p :values 1 i))

(func put ((p Pair) (i i64)) Pair
  (insert p :values 0 i 9))

(func either ((first bool)) Pair
  (select first (call pair 1) (const Pair 0)))

(expect (call pair 7) (:key 7 :values ((1 2) (3 4)) :is-set true))
(expect (call pick (call pair 7) 1) 4)
(expect (call put (call pair 7) 1) 7 ((1 9) (3 4)) true)
(expect (values (call either true) (call either false)) (1 1 2 3 4 true) (0 0 0 0 0 false))
(expect (vector (vector 1 2) 3 4) 1 2 3 4)
(expect (swizzle (vector 1 2 3) :z :z :x) 3 3 1)
(expect (extract (make (mat 2 2 f32) (vector 1.0 2) (vector 3.0 4)) 1 :x) 3)
(expect (insert (vector 1 2) :y 5) 1 5)
