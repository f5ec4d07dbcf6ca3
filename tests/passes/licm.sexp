;; passes: licm
;; The product leaves both loops, and the sum with `i` only the inner one.
(module licm
  (push-constant n u32)
  (buffer out u32)
  (kernel main :workgroup 1
    (for (i 0 (load out))
      (for (j 0 (load n))
        (store out (+ (load out) (+ (* (load n) 3) i) j))))))

(data n 2)
(data out 2)
(run main)
(expect out 30)
