;; passes: lower-calls,split-copies
(module lower-calls
  (struct Pair (a u32) (b u32))
  (buffer pairs (array Pair))

  (func swapped ((pair (ptr local Pair))) Pair
    (make Pair (load pair :b) (load pair :a)))

  (func swap ((pair (ptr buffer Pair)))
    (var copy (load pair))
    (store pair (call swapped copy)))

  (kernel main :workgroup 1
    (call swap (at pairs 1))))

(data pairs 1 2 3 4)
(run main)
(expect pairs 1 2 4 3)
