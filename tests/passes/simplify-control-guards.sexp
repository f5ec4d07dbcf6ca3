;; passes: simplify-control
;; unchanged: one `if` keeps a division from faulting, and the other decides which lanes are summed.
;; on devices: check only, since a subgroup may have fewer than four lanes
(module guards
  (buffer out (array u32))
  (kernel main :workgroup 4
    (let i (local-index))
    (store out i (+ (if (= i 0) 0 (/ 12 i)) (if (< i 2) (subgroup-add (u32 100)) 0)))))

(data out 0 0 0 0)
(run main)
(expect out 200 212 6 4)
