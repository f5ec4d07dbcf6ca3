;; passes: dce
;; Nothing needs a parameter, a result, a private, a buffer, or the loop that surely ends.
(module across-functions
  (buffer spare u32)
  (buffer out u32)
  (private scratch u32 1)
  (func pair ((x u32) (unused u32)) (values u32 u32)
    (values (+ x 1) (* unused (load scratch))))
  (kernel main :workgroup 1
    (let (first second) (call pair (load out) (load spare)))
    (for (i 0 first) (let unused (* i 2)))
    (store out first)))

(data out 4)
(run main)
(expect out 5)
