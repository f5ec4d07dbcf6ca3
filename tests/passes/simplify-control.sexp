;; passes: simplify-control
(module simplify-control
  (func choose ((n u32)) u32
    (let once
      (loop never ((x n))
        (* x 2)))
    (let same (if (> n 5) n n))
    (let small (if (< n 3) (+ n 1) once))
    (let cased
      (switch n
        (case (1) (u32 7))
        (case (2) 8)
        (else 7)))
    (loop next ((i (u32 0)) (fixed same))
      (if (= i n) (+ fixed small cased) (continue next (+ i 1) fixed)))))

(expect (values (call choose 1) (call choose 2) (call choose 6)) 10 13 25)
