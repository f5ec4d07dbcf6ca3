;; passes: lower-operations
;; without: mix
;; unchanged: the target has all of these.
(module primitive
  (func limit ((t f32)) f32
    (clamp (fract t) 0 0.5)))

(expect (call limit 1.75) 0.5)
