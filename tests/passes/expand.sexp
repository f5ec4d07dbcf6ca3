;; passes: expand,lower-remainder
(func expanded ((v (vec 2 f32)) (n i32)) (values f32 f32 i32)
  (values (dot v v) (dot v v :floats fast) (mod n 3)))

(expect (call expanded (vector 1 2) -7) 5 5 2)
