;; passes: outline
;; unchanged: it has no loop and no named block.
(module nothing
  (func larger ((a u32) (b u32)) u32
    (if (> a b) a b)))

(expect (call larger 1 2) 2)
