;; A conversion to a wider type computes arithmetic on literals at a type that is wide enough.
(module wide-literals
  (func bit ((n u32)) u64
    (u64 (shl 1 n)))

  (func choose ((c bool)) (values i64 f64)
    (values (i64 (if c (* -100000 100000) 1)) (f64 (select c 0.1 0.2))))

  ;; A literal with a type keeps the arithmetic at that type, also after the module is printed and read again.
  (func narrow ((n u32)) (values i64 i64 f64)
    (values (i64 (* (i32 100000) 100000)) (i64 (shl (i32 1) n)) (f64 (/ (f32 1.0) 3.0)))))

(expect (u64 (* 100000 100000)) 10000000000)
(expect (convert u64 (* 100000 100000)) 10000000000)
(expect (i64 (shl 1 40)) 1099511627776)
(expect (i64 (- (* 100000 100000))) -10000000000)
(expect (u64 (+ 0xFFFFFFFF 1)) 4294967296)
(expect (u64 (bit-not (shl 1 63))) 9223372036854775807)
(expect (u64 (abs (* -100000 100000))) 10000000000)
(expect (u64 (/ -8 2)) 18446744073709551612)
(expect (u64 (* (vector 100000 3) 100000)) 10000000000 300000)
(expect (u32 (/ (* 50000 50000) 2)) 1250000000)
(expect (f32 (* 100000 100000)) 1e10)
(expect (f64 (/ 1.0 3.0)) 0.3333333333333333 :tolerance 1e-15)
(expect (f64 (+ 16777217 0.5)) 16777217.5)
(expect (u64 1e15) 1000000000000000)
(expect (call bit 40) 1099511627776)
(expect (call choose true) -10000000000 0.1)
(expect (call narrow 31) 1410065408 -2147483648 0.3333333432674408 :tolerance 1e-7)
