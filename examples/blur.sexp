;; A 5 × 5 box blur, clamped at the edges. The picture is 1,024 wide, so a row is 16 workgroups.
(module blur
  (buffer sharp (array f32) :read-only)
  (buffer blurred (array f32))

  (kernel main :workgroup 64
    (let i (global-id :x))
    ;; Nothing converts silently: these are signed because a neighbour may be at -1.
    (let last (- (i32 (shr (+ (workgroup-count :x) 15) 4)) 1))
    (let (x y) (values (i32 (bit-and i 1023)) (i32 (shr i 10))))
    (var sum 0.0)
    (for (dy -2 3)
      (for (dx -2 3)
        (let neighbour (+ (* (clamp (+ y dy) 0 last) 1024) (clamp (+ x dx) 0 1023)))
        (store sum (+ (load sum) (load sharp neighbour)))))
    (store blurred i (* (load sum) 0.04))))

(data sharp (iota 4096))
(data blurred (zeros 4096))
(run main :groups 64)
(expect blurred :at 0 (615 615.6 616.4 617.4) :ulps 1)
(expect blurred :at 4092 (3477.6 3478.6 3479.4 3480) :ulps 1)
