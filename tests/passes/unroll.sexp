;; passes: unroll,dce
;; The stride halves, one lane leaves early, and one skips a trip.
(module unroll
  (buffer out (array u32))
  (kernel main :workgroup 3
    (let i (local-index))
    (loop halve ((stride (u32 4)))
      (when (= stride 0) (exit halve))
      (when (= stride (+ i 3)) (continue halve (shr stride 1)))
      (store out i (+ (load out i) stride))
      (when (= stride i) (exit halve))
      (continue halve (shr stride 1)))))

(data out 0 0 0)
(run main)
(expect out 7 3 6)
