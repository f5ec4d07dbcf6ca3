;; passes: scalarize,widen,fold,dce
(module scalarize
  (buffer pairs (array (vec 2 u8)))

  (kernel main :workgroup 1
    (let sum
      (loop next ((i 0) (sum (const (vec 2 u8) 0)))
        (when (= i 2) (exit next sum))
        (continue next (+ i 1) (+ sum (swizzle (load pairs i) :y :x)))))
    (store pairs 0 sum)))

(data pairs 1 200 3 100)
(run main)
(expect pairs :at 0 (44 4))
