;; A conversion rounds, even if the next one goes straight back.
(module there-and-back
  (struct Numbers (single f32) (double f64) (whole i32) (cut f32))
  (buffer numbers Numbers)

  (func loosely ((x f64)) f32
    (convert f32 x :floats fast))

  (kernel main :workgroup 1
    (store numbers :single (f32 (f16 (load numbers :single))))
    (store numbers :double (f64 (f32 (load numbers :double))))
    (store numbers :whole (i32 (f32 (load numbers :whole))))
    (store numbers :cut (f32 (i32 (load numbers :cut))))))

(data numbers :single 0.1 :double 0.1 :whole 16777217 :cut -0.5)
(run main)
(expect numbers :single 0.099975586 :double 0.10000000149011612 :whole 16777216 :cut 0.0)
(expect (call loosely 0.5) 0.5)

;; The short form types a literal. Arithmetic on integers stays on integers, and is then converted.
(expect (values (f64 0.1) (f64 (vector 0.1 0.2))) 0.1 (0.1 0.2))
(expect (values (f32 (/ (i32 7) 2)) (f32 (- 16777217 16777216)) (f32 (shr 7 1))) 3 1 3)
(expect (values (u8 (/ (* 20 20) 4)) (u32 (max -1 3))) 100 3)
