;; One binding that holds several buffers, of different lengths, chosen the same and differently by each lane.
;; may lack: NonUniformIndexing
(module descriptor-arrays
  (buffer rows (array u32) :count 3)
  (buffer out (array u32))
  (push-constant chosen u32)

  (kernel main :workgroup 3
    (let i (local-index))
    (let own (pick rows i))
    (store out i (+ (* 100 (array-length (pick rows 1))) (load own i)))
    (store out (+ i 3) (load (pick rows (load chosen) :uniform) 0))))

(data (pick rows 0) 1)
(data (pick rows 1) 2 3)
(data (pick rows 2) 4 5 6 7)
(data out (zeros 6))
(data chosen 2)
(run main)
(expect out 201 203 206 4 4 4)

(data chosen 3)
(expect-fault bounds (run main))
