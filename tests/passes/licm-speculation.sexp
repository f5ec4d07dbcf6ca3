;; passes: licm
;; unchanged: the loop makes no trips, and before it each of these would be a fault, or see other lanes.
(module speculation
  (buffer out (array u32))
  (kernel main :workgroup 1
    (let (zero far huge) (values (load out 0) (load out 1) (bitcast f32 (load out 2))))
    (var table (const (array u32 2) 0))
    (for (i 0 zero)
      (store out i (+ i (/ 7 zero) (load table far) (u32 huge) (subgroup-add far))))))

(data out 0 99 0x7F000000)
(run main)
(expect out 0 99 0x7F000000)
