(run)

;; fine
(module steps
  (struct Point (x f32) (y f32))
  (buffer points (array Point))
  (buffer counts (array u8))
  (push-constant scale f32)
  (workgroup scratch u32)
  (kernel a :workgroup 1
    (store points 0 :x (load scale)))
  (kernel b :workgroup 1024))

(run)

(run c)

(run a)

(run b :groups (65535 65535))

(data point 1 2)

(data scratch 1)

(data points 1 2 3)

(data scale)

(data points (:y 1 :x 2))

(data counts (iota 300))

(data counts 1 2.5)

(data counts (range 10))

(data counts (zeros 1_000_000_000_000))

(data counts (file "missing.npy"))

(bind points nothing)

;; fine
(data counts (iota 10))

(expect counts 0 1 2)

(expect counts :at 8 (8 9 10))

(expect counts :at 2 (2 30 4 50))

(expect (* -1.0 0.0) 0.0)

(expect (sqrt 2.0) 1.5 :tolerance 0.01)

(expect-fault bounds (load counts 0))

(expect-fault hang (load counts 10))

(save counts "counts.txt")

(set :subgroup-size 48)

(buffer counts (array u32))
(show counts)

;; fine
(module changing-uniform
  (buffer written u32 :aliased)
  (uniform constant u32 :aliased)
  (kernel main :workgroup 1
    (store written (+ (load constant) 1))))
(data written 1)
(bind constant written)
(run)
