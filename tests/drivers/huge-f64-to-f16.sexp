;; miscompiled by: Mesa 26.2
;; Lavapipe narrows an f64 that is too great for an f32 to a NaN, though infinities are to be kept.
(module huge-f64-to-f16
  (buffer wide f64 :read-only)
  (buffer narrow f16)

  (kernel main :workgroup 1
    (store narrow (f16 (load wide)))))

(data wide 1e300)
(run main)
(expect narrow inf)
