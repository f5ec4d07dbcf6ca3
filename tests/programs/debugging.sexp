;; `print`, `assert` and `warn` change no result, and a device never sees them.
(module debugging
  (buffer y (array i32))

  (func halved ((n i32)) i32
    (assert (= (bit-and n 1) 0) "it is even")
    (print "halving {}" n)
    (/ n 2))

  (kernel main :workgroup 4
    (let i (global-id :x))
    (print i (vector 1.0 (f32 (load y i))) (u8 3))
    (assert (< i 4))
    (when (> i 3) (warn "there are only four lanes"))
    (store y i (call halved (load y i)))))

(data y 2 4 -6 0)
(run main)
(expect y 1 2 -3 0)
(expect-fault assert (run main))
