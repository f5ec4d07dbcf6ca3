;; Subgroups: running totals over a workgroup, right at any subgroup size. Try `--subgroup-size 4`.
(module prefix-sum
  (buffer numbers (array u32))
  (workgroup totals (array u32 128))

  (kernel main :workgroup 128
    ;; Vulkan does not say which invocations share a subgroup, so the index is made from that.
    (let i (+ (* (subgroup-id) (subgroup-size)) (lane-id)))
    (let own (load numbers i))
    (let within (subgroup-add own :scan inclusive))
    (let total (subgroup-add own))
    (when (elect) (store totals (subgroup-id) total))
    (barrier)
    (var before (u32 0))
    (for (earlier 0 (subgroup-id))
      (store before (+ (load before) (load totals earlier))))
    (store numbers i (+ (load before) within))))

;; The running totals of the odd numbers are the squares.
(data numbers (iota 128 :from 1 :step 2))
(run main)
(expect numbers :at 0 (1 4 9 16 25))
(expect numbers :at 126 (16129 16384))
