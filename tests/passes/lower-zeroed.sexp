;; passes: lower-zeroed
(module lower-zeroed
  (workgroup tile (array u32 5) :zeroed)
  (private sum u32 :zeroed)
  (buffer out (array u32))

  (kernel main :workgroup 2
    (store out (local-index) (+ (load sum) (load tile (* 4 (local-index)))))))

(data out 7 7)
(run main)
(expect out 0 0)
