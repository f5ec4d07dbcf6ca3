;; passes: fold-paths,dce
(module fold-paths
  (struct Pair (first (vec 2 f32)) (second f32))
  (buffer pairs (array Pair))
  (kernel main :workgroup 1
    (let pair (at pairs (local-index)))
    (let v (load pair :first))
    (let made (insert (make Pair v 0.0) :second 5.0))
    (store pair :second (extract made :second))
    (store pair :first (vector (extract made :first :y) (extract (swizzle v :y :x) :y)))))

(data pairs 1 2 3)
(run main)
(expect pairs 2 1 5)
