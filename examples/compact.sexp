;; Stream compaction: keep the multiples of 3. A ballot lets each subgroup claim its room with one atomic.
(module compact
  (struct Kept (count u32) (sum u32) (items (array u32)))
  (buffer numbers (array u32) :read-only)
  (buffer kept Kept)

  (kernel main :workgroup 64
    (let number (load numbers (global-id :x)))
    (let keeps (= (rem number 3) 0))
    (let keepers (ballot keeps))
    (let claimed (if (elect) (atomic-add kept :count (ballot-count keepers)) 0))
    (let place (+ (broadcast-first claimed) (ballot-count keepers :scan exclusive)))
    (when keeps
      (store kept :items place number)
      (atomic-add kept :sum number))))

(data numbers (iota 256))
(data kept :count 0 :sum 0 :items (zeros 86))
(run main :groups 4)
;; Which subgroup claims first is open, so `sxir check` may call the order of the items undecided.
(expect kept :at :count (86 10965))
