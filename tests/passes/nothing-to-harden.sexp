;; passes: bounds-zero,bounds-restrict,bound-loops,zero-workgroup,zero-variables,define-division,define-shifts,define-conversions,define-clamps,define-shuffles,specialize,lower-matrices,lower-packed-dot,lower-words,lower-narrow
;; unchanged: literals show that all of it is defined, and it has nothing to specialise or to lower.
(module nothing-to-harden
  (buffer out (array u32 2))
  (kernel main :workgroup 1
    (var sum (u32 1))
    (for (i (u32 0) 3)
      (store sum (+ (shl (load sum) 2) (/ i 2))))
    (store out 1 (+ (load sum) (bit-extract (load sum) 4 4)))))

(run main)
(expect out 0 69)
