;; passes: fold
;; unchanged: what is undefined must still be reported, and a specialization constant may change.
(spec-constant n i32 2)

(func left ((which i32)) i32
  (switch which
    (case (0) (/ 1 0))
    (case (1) (shl 1 32))
    (case (2) (convert i32 1e10))
    (case (3) (+ (undef i32) 1))
    (else (+ n 1))))

(expect (call left 4) 3)
(expect-fault undefined (call left 0))
