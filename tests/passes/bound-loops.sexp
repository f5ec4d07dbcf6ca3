;; passes: bound-loops=4
;; warns: hardening cut this loop short
(module bound-loops
  (func steps ((start u32)) u32
    (loop next ((n start) (steps (u32 0)))
      (if (= n 0) steps (continue next (- n 2) (+ steps 1))))))

(expect (call steps 8) 4)
(set :max-trips 1000)
(expect-fault hang (call steps 7))
(set :passes bound-loops=4)
(expect (values (call steps 8) (call steps 7)) 4 0)
