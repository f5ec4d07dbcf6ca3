;; miscompiled by: SwiftShader
;; SwiftShader loses the store in the branch. Without the float mode, its result is right.
(module min-in-branch
  (buffer b (array u32))
  (kernel main :workgroup 1 :modes ((signed-zero-inf-nan-preserve 32))
    (var n u32 0)
    (when (!= (load b 0) 0)
      (store n (min (+ (load n) 1) 100)))
    (store b 1 (load n))))

(data b 1 0)
(run main)
(expect b 1 1)
