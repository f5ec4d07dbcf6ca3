;; passes: specialize
(module specialize
  (spec-constant side u32 2)
  (constant cells u32 (* side side))
  (buffer out u32)
  (workgroup tile (array u32 cells))
  (kernel main :workgroup cells
    (store tile (local-index) (local-index))
    (barrier)
    (when (= (local-index) 0)
      (store out (load tile (- cells 1))))))

(run main)
(expect out 3)
