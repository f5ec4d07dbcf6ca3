;; passes: dce
(module dce
  (buffer out (array u32))

  (func unused () u32
    1)

  (kernel main :workgroup 1
    (let ignored (if (> (load out 0) 3) (* (load out 0) 2) 0))
    (let (sum product)
      (loop next ((i (u32 1)) (sum (u32 0)) (product (u32 1)))
        (when (> i 4) (exit next sum product))
        (continue next (+ i 1) (+ sum i) (* product i))))
    (store out 0 sum)))

(data out 0)
(run main)
(expect out 10)
