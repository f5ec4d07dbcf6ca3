;; 8-, 16- and 64-bit types in buffers, uniforms and push constants. Lanes write neighbouring bytes.
;; refused by: lower-words
(module narrow
  (buffer bytes (array i8))
  (buffer halves (array f16))
  (buffer longs (array u64))
  (uniform step u16)
  (push-constant bias u8)

  (kernel main :workgroup 5
    (let i (u8 (global-id :x)))
    (store bytes i (+ (* (load bytes i) 100) (i8 (load bias))))
    (store halves i (fma (load halves i) 0.5 (f16 (load step))))
    (store longs i (* (load longs i) 0x100000001))))

(data bytes -2 -1 0 1 2)
(data halves (iota 5))
(data longs 0 1 2 0xffffffff 0x100000000)
(data step 3)
(data bias 200)
(run main)
(expect bytes 0 100 -56 44 -112)
(expect halves 3 3.5 4 4.5 5)
(expect longs 0 0x100000001 0x200000002 0xffffffffffffffff 0x100000000)
(expect (values (shr (i8 -128) 7) (shr (u8 128) 7) (/ (i16 -300) 7) (+ (u16 65535) 2)) -1 1 -42 1)
(expect (+ (f16 2048) 1) 2048)
