;; Atomics. Each workgroup counts 4,096 items in its own memory, where contention is cheap, and then
;; adds its counts to everyone's.
(module histogram
  (buffer items (array u32) :read-only)
  (buffer counts (array u32 256))
  (workgroup bins (array u32 256))

  (kernel main :workgroup 256
    (let l (local-id :x))
    (let first (+ (* (workgroup-id :x) 4096) l))
    (store bins l 0)
    (barrier :memory workgroup)
    (for (k (u32 0) 16)
      (let item (load items (+ first (* k 256))))
      (atomic-add bins (shr (* item item 2654435761) 24) 1))
    (barrier :memory workgroup)
    (atomic-add counts l (load bins l))))

;; `counts` has a fixed size, so it starts as zeros.
(data items (iota 8192 :from 1))
(run main :groups 2)
(expect counts :at 0 (32 38 31 34 28 29 44 46))
(expect counts :at 255 30)
