;; passes: tangent=power
(module tangent
  (func power ((x f32) (n u32)) f32
    (loop next ((product 1.0) (n n))
      (if (= n 0) product (continue next (* product x) (- n 1))))))

(check-gradient power 1.5 3)
