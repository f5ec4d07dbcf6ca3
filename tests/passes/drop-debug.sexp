;; passes: drop-debug
(module drop-debug
  (buffer out (array u32))

  (kernel main :workgroup 2
    (let i (local-index))
    (assert (< i 2) "there are two")
    (when (= i 1)
      (print "lane {}" i)
      (store out i 5))))

(data out 7 7)
(run main)
(expect out 7 5)
