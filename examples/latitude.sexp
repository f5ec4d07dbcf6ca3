;; A correct kernel on which devices may still disagree. `sxir range` says by how much, `sxir sweep` why,
;; and `sxir check` which of those freedoms your own devices take.
(module latitude
  (buffer x (array f32) :read-only)
  (buffer exact (array f32 4))
  (buffer close (array f32 4))
  (buffer either (array f32 4))

  (kernel main :workgroup 4
    (let i (local-index))
    (let v (load x i))
    ;; Strict sums and products are the same wherever the device rounds to nearest.
    (store exact i (+ (* v v) 0.1))
    ;; This may be fused, and no device's `exp` is exact.
    (store close i (- (* v (exp v) :floats fast) 1 :floats fast))
    ;; Even 3/3 may be a little under 1, so for that one lane either answer is legal.
    (store either i (select (>= (/ v 3) 1) 1.0 -1.0))))

(data x 0.5 0.567 3 4)
(run main)
(expect close -0.17564 -0.00039 59.2566 217.3926 :tolerance 0.001)
