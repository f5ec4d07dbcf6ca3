;; crashes: Mesa 22.3
;; Lavapipe 22.3 aborts while it compiles this, with "LLVM ERROR: Cannot select: v4i32 = scalar_to_vector".
(module broadcast-of-normalize
  (buffer x f32)
  (kernel main :workgroup 1
    (let first (broadcast-first (normalize (load x))))
    (store x (/ first first))))

(data x 2)
(run)
(expect x 1)
