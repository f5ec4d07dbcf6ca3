;; A kernel with three faults, and the same kernel once `harden` has given them a meaning.
;; `sxir opt examples/hardening.sexp --passes harden` shows what it adds.
(module hardening
  (buffer divisors (array i32) :read-only)
  (buffer out (array i32))

  (kernel main :workgroup 8
    (let i (local-index))
    (let divisor (load divisors i))
    (store out i (+ (/ 60 divisor) (shl 1 (* 8 divisor))))))

(data divisors 1 0 4)
(data out (zeros 4))
(expect-fault bounds (run main))

;; A read past the end is 0, x/0 is x, a shift's count wraps, and a write past the end is skipped.
(set :passes harden)
(run main)
(expect out 316 61 16 61)
