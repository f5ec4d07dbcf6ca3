;; Variables around constructs that all lanes take alike, and around ones that only seem to be taken alike.
(module together
  (buffer out (array (array u32 4)))

  (kernel main :workgroup 2
    (let i (global-id :x))
    ;; A sum that is worked out before an exit, and stored only after it.
    (var kept u32 i)
    (for :label trips (k (u32 0) 10)
      (let more (+ (load kept) 100))
      (when (= k 2) (exit trips))
      (store kept more))
    (store out 0 i (load kept))
    ;; The exit's own condition is the same in all lanes, but not all lanes get there.
    (var some u32 0)
    (for :label trips (k (u32 0) 5)
      (store some (+ (load some) 1))
      (when (= i 1) (when (= k 1) (exit trips))))
    (store out 1 i (load some))
    ;; Workgroups that share a batch differ.
    (var by-group u32 0)
    (for (k (u32 0) (+ (workgroup-id :x) 1))
      (store by-group (+ (load by-group) 7)))
    (store out 2 i (load by-group))
    ;; A case that is chosen lane by lane.
    (var chosen u32 5)
    (switch i
      (case (2) (store chosen (+ (load chosen) 1)))
      (else))
    (store out 3 i (load chosen)))

  ;; A difference that takes a trip to reach each next variable, and ten to reach the exit.
  (kernel slowly :workgroup 2
    (let i (global-id :x))
    (var chain (array u32 10) (const (array u32 10) 0 0 0 0 0 0 0 0 0 0))
    (var trips-made u32 0)
    (for :label trips (k (u32 0) 20)
      (when (= (load chain 0) 3) (exit trips))
      (store chain 0 (load chain 1))
      (store chain 1 (load chain 2))
      (store chain 2 (load chain 3))
      (store chain 3 (load chain 4))
      (store chain 4 (load chain 5))
      (store chain 5 (load chain 6))
      (store chain 6 (load chain 7))
      (store chain 7 (load chain 8))
      (store chain 8 (load chain 9))
      (store chain 9 i)
      (store trips-made (+ (load trips-made) 1)))
    (store out 4 i (load trips-made))))

(data out (zeros 20))
(run main :groups 2)
(run slowly :groups 2)
(expect out (200 201 202 203) (5 2 5 5) (7 7 14 14) (5 5 6 5) (20 20 20 10))
