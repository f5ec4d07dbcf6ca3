;; Escape times of the Mandelbrot set: a loop whose length differs from lane to lane.
;; The picture is 1,024 wide, so a row is 16 workgroups.
(module mandelbrot
  (buffer columns (array f32) :read-only)
  (buffer times (array u32))

  (kernel main :workgroup 64
    (let i (global-id :x))
    (let rows (shr (+ (workgroup-count :x) 15) 4))
    (let cx (load columns (bit-and i 1023)))
    (let cy (- (* (+ (f32 (shr i 10)) 0.5) (/ 2.5 (f32 rows))) 1.25))
    (let time
      (loop next ((x 0.0) (y 0.0) (n (u32 0)))
        (when (>= n 256) (exit next n))
        (let xx (* x x))
        (let yy (* y y))
        (when (> (+ xx yy) 4.0) (exit next n))
        (continue next (+ (- xx yy) cx) (+ (* (+ x x) y) cy) (+ n 1))))
    (store times i time)))

(data columns (iota 1024 :from -2 :step 0.0029296875))
(data times (zeros 8192))
(run main :groups 128)
;; A corner, the edge of the set, and its inside.
(expect times :at 0 (1 1 1 1))
(expect times :at 3488 (20 19 19 19 19 19 19 19 19 20 20 21))
(expect times :at 3772 (repeat 4 256))
