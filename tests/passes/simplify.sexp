;; passes: simplify,dce
(module simplify
  (buffer x (array u32))
  (buffer y f32)
  (kernel main :workgroup 1
    (let n (load x 0))
    (store x 0 (/ (+ 2 (+ (* n 1) 5)) 4))
    (store x 1 (select (not (< n 3)) (bit-xor n n) (rem n 8)))
    (store y (neg (neg (* (load y) 1.0))))))

(data x 9 9)
(data y -0.0)
(run main)
(expect x 4 0)
(expect y -0.0)
