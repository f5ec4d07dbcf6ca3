;; on devices: check only, since a device need not reconverge as the IR does.
;; Which lanes are together where: each store records a ballot of the active ones.
(module divergence
  (buffer out (array (array u32 8)))

  (func here () u32
    (extract (ballot true) :x))

  (func after-return ((i u32)) u32
    (when (> i 5) (return (call here)))
    (call here))

  (kernel main :workgroup 8
    (let i (local-index))
    (store out 0 i (if (< i 3) (call here) (call here)))
    ;; Lanes that leave a loop on one trip are together on the way out, and all are together after it.
    (store out 1 i
      (loop next ((n (u32 0)))
        (when (= (/ i 3) n) (exit next (call here)))
        (continue next (+ n 1))))
    (store out 2 i (call here))
    ;; Those that continue early are back for the next trip, and those that have left are not.
    (block skipped
      (for :label trips (n (u32 0) 2)
        (store out (+ 3 n) i (call here))
        (when (= i 0) (exit skipped))
        (when (< i 4) (continue trips))
        (store out 5 i (call here))))
    (store out 6 i
      (switch (bit-and i 3)
        (case (0 2) (call here))
        (case (1) 0)
        (else (call here))))
    (store out 7 i (call after-return i))
    (when (< i 2) (return))
    (store out 8 i (call here))))

(data out (zeros 72))
(run main)
(expect out (0x07 0x07 0x07 0xf8 0xf8 0xf8 0xf8 0xf8) (0x07 0x07 0x07 0x38 0x38 0x38 0xc0 0xc0)
  (repeat 16 0xff)
  (0 (repeat 7 0xfe))
  (0 0 0 0 0xf0 0xf0 0xf0 0xf0) (0x55 0 0x55 0x88 0x55 0 0x55 0x88)
  (0x3f 0x3f 0x3f 0x3f 0x3f 0x3f 0xc0 0xc0)
  (0 0 (repeat 6 0xfc)))
