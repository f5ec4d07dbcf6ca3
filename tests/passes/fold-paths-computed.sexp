;; passes: fold-paths
;; unchanged: a computed index may or may not be the component that is then taken.
(module computed
  (func first ((v (vec 2 u32)) (i u32)) u32
    (extract (insert v i 9) :x)))

(expect (values (call first (vector 1 2) 0) (call first (vector 1 2) 1)) 9 1)
