;; miscompiled by: Mesa 22.3, SwiftShader
;; A value that is loaded in a loop becomes zero in a lane that leaves the loop before the others.
(module load-in-loop
  (buffer iterations (array u32) :read-only)
  (buffer source (array u32) :read-only)
  (buffer result (array u32))
  (kernel main :workgroup 2
    (let i (local-index))
    (let last
      (loop again ((n (u32 1)))
        (let value (load source i))
        (when (>= n (load iterations i)) (exit again value))
        (continue again (+ n 1))))
    (store result i last)))

(data iterations 3 1)
(data source 7 9)
(data result 0 0)
(run main)
(expect result 7 9)
