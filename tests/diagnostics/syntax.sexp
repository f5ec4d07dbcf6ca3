(module unclosed
  (func f ((x i32)) i32
    (+ x 1)
  (func g () i32 2))

(+ 1 2))

(vector [1 2])

(vector 1, 2)

(+ 1 “2”)

(open "no end)

(open "C:\data\x.sexp")

(+ 1u32 1)

(values 1e 1.2.3)

(u8 256)

(f32 1e39)

(bit-and (u32 1) 1.5)
