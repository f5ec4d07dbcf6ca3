;; passes: localize,sroa
;; unchanged: a computed index needs the whole array, and a private that a function is given must stay one.
(module computed-index
  (buffer out u32)
  (private total u32 0)
  (func bump ((to (ptr private u32)))
    (store to (+ (load to) 1)))
  (kernel main :workgroup 1
    (var table (const (array u32 2) 7 8))
    (store table 0 9)
    (call bump total)
    (store out (load table (load total)))))

(run main)
(expect out 8)
