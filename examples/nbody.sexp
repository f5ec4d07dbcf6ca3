;; Vectors: the acceleration of each body toward the first 1,024.
(module nbody
  ;; The scalar layout packs a vector of three in 12 bytes, where std430 would take 16.
  (buffer positions (array (vec 3 f32)) :read-only :layout scalar)
  (buffer accelerations (array (vec 3 f32)) :layout scalar)

  (kernel main :workgroup 64
    (let i (global-id :x))
    (let here (load positions i))
    (var sum (const (vec 3 f32) 0.0))
    (for (j (u32 0) 1024)
      (let d (- (load positions j) here))
      (let r (inverse-sqrt (+ (dot d d) 0.25)))
      (store sum (+ (load sum) (scale d (* r r r)))))
    (store accelerations i (load sum))))

(data positions (iota 3072 :step 0.0009765625))
(data accelerations (zeros 192))
(run main)
;; Devices may differ in the last bits of `inverse-sqrt`, so these have a tolerance.
(expect accelerations :at 0 (repeat 3 205.74718) (repeat 3 205.70262) :relative 1e-5)
(expect accelerations :at 63 (repeat 3 168.05438) :relative 1e-5)
