;; Lane masks, quads and rotation, in as many lanes as any device's subgroup has.
;; may lack: shaderSubgroupRotate
(module quads
  (buffer masks (array u32))
  (buffer moved (array u32))

  (kernel main :workgroup 4
    (let i (local-index))
    (let x (+ 10 i))
    (let four (u32 15))
    (store masks (* 5 i) (extract (mask-eq) :x))
    (store masks (+ (* 5 i) 1) (extract (mask-lt) :x))
    (store masks (+ (* 5 i) 2) (extract (mask-le) :x))
    (store masks (+ (* 5 i) 3) (bit-and (extract (mask-gt) :x) four))
    (store masks (+ (* 5 i) 4) (bit-and (extract (mask-ge) :x) four))
    (store moved i (quad-broadcast x 2))
    (store moved (+ i 4) (quad-swap x 1))
    (store moved (+ i 8) (quad-swap x 2))
    (store moved (+ i 12) (quad-swap x 3))
    (store moved (+ i 16) (rotate x 1 4))
    (store moved (+ i 20) (rotate x 3 2))))

(data masks (zeros 20))
(data moved (zeros 24))
(run main)
(expect masks (1 0 1 14 15) (2 1 3 12 14) (4 3 7 8 12) (8 7 15 0 8))
(expect moved (12 12 12 12) (11 10 13 12) (12 13 10 11) (13 12 11 10) (11 12 13 10) (11 10 13 12))
