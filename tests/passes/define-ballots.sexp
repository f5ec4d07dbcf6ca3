;; passes: define-shuffles
;; on devices: check only, since a subgroup may have fewer than four lanes
(module define-ballots
  (buffer out (array (vec 4 u32)))
  (kernel main :workgroup 2
    (let i (lane-id))
    (store out
      (local-index)
      (vector
        (ballot-lowest (ballot (> i 9)))
        (u32 (ballot-bit (ballot true) (* i 200)))
        (broadcast (+ i 5) (- 1 i))
        (rotate (+ i 5) 0 256)))))

(data out (zeros 8))
(expect-fault undefined (run main))
(set :passes define-shuffles)
(run main)
(expect out (0 1 6 5) (0 0 5 6))
