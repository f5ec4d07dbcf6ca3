;; miscompiled by: Mesa 22.3
;; Lavapipe does not count a last subgroup that is not full.
(module partial-subgroup-count
  (buffer is-enough u32)
  (kernel main :workgroup 37
    (when (= (local-index) 0)
      (store is-enough (u32 (>= (* (subgroup-count) (subgroup-size)) 37))))))

(run)
(expect is-enough 1)
