;; passes: forward-loads
(module forward-loads
  (buffer out (array u32))
  (workgroup tile (array u32 2))
  (kernel main :workgroup 1
    (let i (local-index))
    (store tile 0 5)
    (store tile 1 6)
    (store out i (load tile 0))
    (when (= i 0) (store out 1 (+ (load out i) (load tile 1))))))

(data out 0 0)
(run main)
(expect out 5 11)
