;; miscompiled by: Mesa 22.3, SwiftShader
;; The same bug as in load-in-loop.sexp, with an array as the value that leaves the loop.
(module array-leaves-loop
  (buffer iterations (array u32) :read-only)
  (buffer source (array u32) :read-only)
  (buffer result (array (array u32 1)))
  (kernel main :workgroup 2
    (let i (local-index))
    (let last
      (loop again ((n (u32 1)))
        (let value (make (array u32 1) (load source i)))
        (when (>= n (load iterations i)) (exit again value))
        (continue again (+ n 1))))
    (store result i last)))

(data iterations 3 1)
(data source 7 9)
(data result 0 0)
(run main)
(expect result 7 9)
