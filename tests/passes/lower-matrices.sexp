;; passes: lower-matrices,lower-packed-dot
(module lower-matrices
  (func turn ((m (mat 2 2 f32)) (v (vec 2 f32))) (vec 2 f32)
    (mat-mul (transpose m) v))
  (func bytes ((a i32) (b u32)) i32
    (packed-dot a b)))

(expect (call turn (const (mat 2 2 f32) 1 2 3 4) (vector 1 10)) 21 43)
(expect (call bytes 0x01FF0203 0x01FF0101) -249)
