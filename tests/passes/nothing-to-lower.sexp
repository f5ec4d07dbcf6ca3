;; passes: inline,drop-debug,lower-zeroed,lower-calls,split-copies,expand,lower-remainder,lower-exits,lower-privates,lower-subgroups,lower-atomics,lower-maths,scalarize,widen
;; unchanged: both targets have all of this, though each part is near something that one lacks.
(module nothing-to-lower
  (buffer out (array u32))
  (buffer roots (array f32))

  (kernel main :workgroup 2
    (let i (local-index))
    (loop next ((n (u32 0)))
      (switch n
        (case (3) (exit next)))
      (atomic-max out i (rem (+ n (bit-count i)) 3))
      (continue next (+ n 1)))
    (barrier)
    (store roots i (floor (sqrt (load roots i))))))

(data out 0 0)
(data roots 5 10)
(run main)
(expect out 2 2)
(expect roots 2 3)
