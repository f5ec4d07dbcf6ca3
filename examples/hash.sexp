;; Integer arithmetic wraps, which is just what a hash wants: 64 rounds of mixing, through a function.
(module hash
  (buffer keys (array u32) :read-only)
  (buffer hashes (array u32))

  (func stir ((h u32) (k u32)) u32
    ;; A `let` never changes a value, but it may reuse a name.
    (let h (* (bit-xor h (shr h 15)) 0x2c1b3c6d))
    (let h (* (bit-xor h (shr h 12)) 0x297a2d39))
    (+ h k))

  (kernel main :workgroup 64
    (let i (global-id :x))
    (var h (load keys i))
    (for (round (u32 0) 64)
      (store h (call stir (load h) round)))
    (store hashes i (load h))))

(data keys (iota 64 :from 1))
(data hashes (zeros 64))
(run main)
(expect hashes :at 0 (0x86ad648e 0x3aae4976 0xbbb4853c 0xd457f839))
(expect hashes :at 63 0xec66880c)
