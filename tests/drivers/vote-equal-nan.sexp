;; miscompiled by: Mesa 22.3, Mesa 26.2, SwiftShader
;; SPIR-V asks for an ordered comparison, but these drivers find NaNs equal.
(module vote-equal-nan
  (buffer x (array f32) :read-only)
  (buffer equal u32)

  (kernel main :workgroup 2
    (let vote (vote-equal (load x (local-index))))
    (when (elect) (store equal (u32 vote)))))

(data x nan nan)
(run main)
(expect equal 0)
