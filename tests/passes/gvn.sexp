;; passes: gvn
(module gvn
  (push-constant n u32)
  (buffer out (array u32))
  (kernel main :workgroup 2
    (let i (local-index))
    (let is-first (= i 0))
    (let sum (+ (/ 12 (load n)) i))
    (when is-first
      (store out 2 (select is-first (+ i (/ 12 (load n))) 0)))
    (store out i sum)))

(data n 4)
(data out 0 0 0)
(run main)
(expect out 3 4 3)
