;; Barriers that everyone reaches, though not obviously. None may get a warning.
(module uniform-barriers
  (buffer out (array u32))
  (workgroup flag u32)

  (func double ((n u32)) u32
    (* n 2))

  (func wait ((n u32))
    (for (k 0 n) (barrier)))

  (kernel main :workgroup (4 1)
    (let i (local-id :x))
    (var n (call double i))
    (store out (global-id :x) (load n))
    ;; The variable is used again for something uniform, and so is the function.
    (store n (call double (workgroup-id :x)))
    (call wait (+ (load n) (local-id :y)))
    (for :label trips (k (u32 0) 2)
      (barrier)
      (when (< i 2) (continue trips)))
    (when (= i 0) (store flag (workgroup-id :x)))
    (barrier)
    (when (= (load flag) 1) (barrier))
    (when (= i 0) (return))
    (store out (global-id :x) (+ (load out (global-id :x)) (load n)))))

(data out (zeros 8))
(run main :groups 2)
(expect out 0 2 4 6 0 4 6 8)
