;; Functions and loops. A `loop` is Scheme's named let: `continue` gives its parameters new values.
(module collatz
  (buffer steps (array u32))

  ;; How long it takes to reach 1 by halving what is even, and taking 3n + 1 of what is odd.
  (func collatz-steps ((start u32)) u32
    (loop next ((n start) (steps (u32 0)))
      (when (= n 1) (exit next steps))
      (continue next (if (= (bit-and n 1) 0) (shr n 1) (+ (* 3 n) 1)) (+ steps 1))))

  ;; Neighbouring invocations leave the loop at very different times: they diverge.
  (kernel main :workgroup 32
    (let i (global-id :x))
    (store steps i (call collatz-steps (+ i 1)))))

;; An expression can be tested without a kernel.
(expect (call collatz-steps 27) 111)

(data steps (zeros 64))
(run main :groups 2)
(expect steps :at 0 (0 1 7 2 5 8 16 3 19 6))
