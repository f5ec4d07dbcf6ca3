(module in-a-branch
  (kernel main :workgroup 64
    (let i (local-id :x))
    (let is-low (< i 32))
    (when is-low (barrier))))

(module after-a-return
  (buffer n u32)
  (func wait ()
    (barrier))
  (kernel main :workgroup 64
    (when (>= (global-id :x) (load n)) (return))
    (call wait)))

(module in-a-loop
  (kernel main :workgroup 64
    (var left (u32 4))
    (while (> (load left) 0)
      (barrier)
      (store left (shr (load left) (+ (lane-id) 1))))))
