;; passes: outline
;; The two searches are alike, so they share a function. It says whether the `return` was taken.
(module outline
  (buffer items (array u32))
  (kernel main :workgroup 1
    (let (first second) (values (load items 0) (load items 1)))
    (for (i (u32 2) 5)
      (when (= (load items i) first)
        (store items 0 i)
        (return)))
    (for (i (u32 2) 5)
      (when (= (load items i) second)
        (store items 0 i)
        (return)))
    (store items 0 99)))

(data items 1 7 6 7 8)
(run main)
(expect items :at 0 3)
