;; passes: sccp,unroll
;; unchanged: the parameters swap on each trip, a specialization constant may change, and it decides the trips.
(module varies
  (spec-constant trips u32 3)
  (buffer out u32)
  (kernel main :workgroup 1
    (store out
      (loop next ((i (u32 0)) (a (u32 1)) (b (u32 2)))
        (when (= i trips) (exit next a))
        (continue next (+ i 1) b a)))))

(run main)
(expect out 2)
