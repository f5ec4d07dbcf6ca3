;; passes: fold
(constant size u32 4)

(func folded ((x u32)) (values u32 f32)
  (let area (* size size))
  (let chosen
    (if :label choice (> area 10)
      (do
        (when (= x 0) (exit choice area))
        (+ x area))
      0))
  (switch (bit-count area)
    (case (1) (return chosen (dot (vector 1.0 2) (vector 3 4)))))
  (values 0 0))

(expect (call folded 1) 17 11)
