;; Lengths and sizes that are computed from specialization constants, and memory that starts as zeros.
(module specialized
  (spec-constant width u32 2)
  (constant cells u32 (+ (* width width) 1))
  (workgroup tile (array u32 cells) :zeroed)
  (private marks (array u32 cells) :zeroed)
  (buffer out (array u32))

  (kernel main :workgroup width
    (let i (local-index))
    (store marks i 10)
    (atomic-add tile (- cells 1) (+ i 1))
    (barrier)
    (store out i (+ (* 1000 cells) (load tile (- cells 1)) (load tile 0) (load marks 0)))))

(data out (zeros 3))
(run main)
(expect out 5013 5003 0)
(specialize width 3)
(run main)
(expect out 10016 10006 10006)
