;; A sum for each workgroup, as a tree: half the invocations add in the other half's numbers, and so on.
(module reduce
  (buffer numbers (array u32) :read-only)
  (buffer sums (array u32))
  (workgroup part (array u32 256))

  (kernel main :workgroup 256
    (let l (local-id :x))
    (store part l (load numbers (global-id :x)))
    (barrier :memory workgroup)
    (loop halve ((half (u32 128)))
      (when (= half 0) (exit halve))
      (when (< l half)
        (store part l (+ (load part l) (load part (+ l half)))))
      ;; The barrier is outside the `when`: every invocation must reach it.
      (barrier :memory workgroup)
      (continue halve (shr half 1)))
    (when (= l 0) (store sums (workgroup-id :x) (load part 0)))))

(data numbers (iota 768 :from 1))
(data sums (zeros 3))
(run main :groups 3)
(expect sums (32896 98432 163968))
