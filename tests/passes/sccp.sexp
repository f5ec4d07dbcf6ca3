;; passes: sccp
;; `scale` stays 1 only because the branch that would change it needs it not to be.
(module sccp
  (buffer out u32)
  (kernel main :workgroup 1
    (store out
      (loop next ((i (u32 0)) (scale (u32 1)))
        (when (> i (load out)) (exit next (* i scale)))
        (continue next (+ i scale) (if (= scale 1) scale (+ scale 1)))))))

(data out 4)
(run main)
(expect out 5)
