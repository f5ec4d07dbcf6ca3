;; `lavapipe.json` is lavapipe 26.2's record of this, in the format's first version.
(module waves
  (buffer angles (array f32) :read-only)
  (buffer waves (array (vec 4 f32) 8))

  (kernel main :workgroup 8
    (let x (load angles (local-index)))
    (store waves (local-index) (vector (cos x) (exp x) (* x 3) (subgroup-add x)))))

(data angles -3 -1.5 1e-40 0.1 0.7854 1 2.2 3.1)
(run)
