;; What the reference catches. Replace an `expect-fault` with the `run` inside it to see the report.
(module faults
  (buffer numbers (array i32))

  ;; Nothing stops the invocations that are past the end.
  (kernel overrun :workgroup 8
    (store numbers (global-id :x) 1))

  (kernel divide :workgroup 4
    (let i (global-id :x))
    (store numbers i (/ 100 (load numbers i))))

  ;; A shift by 32 is only an undefined value. It becomes a fault when it is stored.
  (kernel shift :workgroup 4
    (let i (global-id :x))
    (store numbers i (shl 1 (* i 16))))

  ;; Each invocation reads what its neighbour writes. A `(barrier)` between the two would mend it.
  (kernel rotate :workgroup 4
    (let i (global-id :x))
    (let next (load numbers (rem (+ i 1) 4)))
    (store numbers i next))

  (kernel forget :workgroup 4
    (let i (global-id :x))
    (var result i32)
    (when (> (load numbers i) 0) (store result 1))
    (store numbers i (load result))))

(data numbers 3 2 1 0)
(expect-fault bounds (run overrun))
(expect-fault undefined (run divide))
(expect-fault undefined (run shift))
(expect-fault race (run rotate))
(expect-fault uninit (run forget))
(expect numbers 3 2 1 0)
