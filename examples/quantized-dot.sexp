;; Narrow types, as an inference kernel has them: blocks of 8-bit weights that share an f16 scale.
(module quantized-dot
  (struct Block (scale f16) (weights (array i8 6)))
  (buffer blocks (array Block) :read-only)
  (buffer inputs (array f16 6) :read-only)
  (buffer outputs (array f32))

  (kernel main :workgroup 2
    (let row (global-id :x))
    (var sum 0.0)
    (for (k 0 6)
      (store sum (+ (load sum) (* (f32 (load blocks row :weights k)) (f32 (load inputs k))))))
    (store outputs row (* (load sum) (f32 (load blocks row :scale))))))

(data blocks (0.5 (1 2 3 4 5 6)) (0.25 (-128 127 0 0 -1 1)))
(data inputs 1 1 2 2 0.5 0.5)
(data outputs (zeros 2))
(run main)
(expect outputs (11.25 -0.25))
