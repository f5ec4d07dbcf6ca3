;; passes: lower-subgroups,fold,dce
;; on devices: check only, since a device need not reconverge as the IR does.
(module lower-subgroups
  (buffer out (array u32))

  (kernel main :workgroup 4
    (let i (lane-id))
    (when (> i 0)
      (when (= i 2) (return))
      (store out i (broadcast-first i)))
    (store out i (+ (load out i) (extract (ballot true) :x)))))

(data out 0 0 0 0)
(run main)
(expect out 11 12 0 12)
