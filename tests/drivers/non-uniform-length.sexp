;; miscompiled by: Mesa 26.2
;; Lavapipe gives every lane the length of the first lane's buffer.
(module non-uniform-length
  (buffer rows (array u32) :count 2)
  (buffer out (array u32))
  (kernel main :workgroup 2
    (store out (local-index) (array-length (pick rows (local-index))))))

(data (pick rows 0) 1)
(data (pick rows 1) 2 3)
(data out 0 0)
(run main)
(expect out 1 2)
