;; passes: mem2reg
;; unchanged: one variable is indexed by a value, and the other's pointer is passed on.
(func bump ((p (ptr local i32)))
  (store p (+ (load p) 1)))

(func escapes ((i i32)) i32
  (var row (const (array i32 2) 5 6))
  (var count 1)
  (call bump count)
  (+ (load row i) (load count)))

(expect (call escapes 1) 8)
