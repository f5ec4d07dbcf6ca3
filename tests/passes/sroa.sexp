;; passes: sroa
(module sroa
  (struct Ray (origin (array f32 2)) (length f32))
  (buffer rays (array Ray))
  (kernel main :workgroup 1
    (var ray (load rays 0))
    (store ray :origin 1 (+ (load ray :origin 0) (load ray :length)))
    (store rays 1 (load ray))
    (store rays 0 :length (extract (load rays 1) :origin 1))))

(data rays 1 2 3 0 0 0)
(run main)
(expect rays 1 2 4 1 4 3)
