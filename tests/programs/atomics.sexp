;; Atomics from many workgroups, and the usual ways to pass data between them.
(module atomics
  (struct Totals (sum u32) (down i32) (low i32) (high u32) (all u32) (any u32) (odd u32) (wide u64))
  (buffer totals Totals)
  (buffer slots (array u32))
  (buffer partial (array u32))
  (buffer finished u32)
  (buffer grand u32)
  (workgroup is-last u32)
  (workgroup tally u32)

  (kernel combine :workgroup 32
    (let i (global-id :x))
    (atomic-add totals :sum i)
    (atomic-sub totals :down 2)
    (atomic-min totals :low (- (i32 i) 5))
    (atomic-max totals :high i)
    (atomic-and totals :all (bit-or i 0x100))
    (atomic-or totals :any i)
    (atomic-xor totals :odd (+ i 1))
    (atomic-add totals :wide 0xffffffff))

  (kernel swap :workgroup 2
    (let i (global-id :x))
    (let old (atomic-exchange slots i 7))
    (let found (atomic-compare-exchange slots i (+ 7 i) 8 :order acquire-release))
    (atomic-store slots (+ i 2) (+ old found (atomic-load slots i :order acquire)) :order release))

  ;; Whichever workgroup finishes last adds up what the others left.
  (kernel last-one-sums :workgroup 8
    (when (= (local-index) 0) (store tally 0))
    (barrier)
    (atomic-add tally (global-id :x) :scope workgroup)
    (barrier)
    (when (= (local-index) 0)
      (store partial (workgroup-id :x) (load tally))
      (fence)
      (store is-last (u32 (= (atomic-add finished 1) (- (workgroup-count :x) 1))))
      (fence))
    (barrier)
    (when (= (load is-last) 1)
      (when (< (local-index) (workgroup-count :x))
        (atomic-add grand (load partial (local-index)))))))

(data totals 0 0 0 0 0xffffffff 0 0 0)
(run combine :groups 4)
(expect totals 8128 -256 -5 127 0x100 127 128 0x7fffffff80)

(data slots 1 2 0 0)
(run swap)
(expect slots 8 7 16 16)

(data partial (zeros 5))
(run last-one-sums :groups 5)
(expect grand 780)
