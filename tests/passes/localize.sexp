;; passes: localize
;; `count` is used only in the kernel's own body, but `seed` also by a function.
(module localize
  (buffer out u32)
  (private count u32 5)
  (private seed u32 :zeroed)
  (func next () u32
    (store seed (+ (load seed) 3))
    (load seed))
  (kernel main :workgroup 1
    (store count (+ (load count) (call next)))
    (store out (+ (load count) (load seed)))))

(run main)
(expect out 11)
