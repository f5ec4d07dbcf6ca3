;; passes: lower-operations
;; without: clamp,mix
(module lower-operations
  (func blend ((a f32) (b f32) (t f32)) f32
    (mix a b (clamp (fract t) 0 0.5))))

(expect (call blend 2 4 1.75) 3)
