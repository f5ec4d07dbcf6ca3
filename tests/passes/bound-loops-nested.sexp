;; passes: bound-loops=1000
;; warns: hardening cut this loop short
(module bound-loops-nested
  (buffer trips u32)
  (kernel main :workgroup 1
    (while true (while true (store trips (+ (load trips) 1))))))

(set :max-trips 10000 :passes bound-loops=1000)
(run main)
(expect trips 1001)
