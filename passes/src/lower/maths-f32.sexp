;; The transcendental functions, for targets that have neither them nor f64.
;;
;; Each is within a few ulp. But `pow` loses a bit for each doubling of |y·log2 x|, as Vulkan's own does, and the sine
;; and cosine lose accuracy past |x| = 8192.

;;; Exponentials

;; e^x - 1, for |x| up to ln(2)/2.
(func expm1-near-0 ((x f32)) f32
  (let sum (+ (/ 1.0 720.0) (* x (/ 1.0 5040.0))))
  (let sum (+ (/ 1.0 120.0) (* x sum)))
  (let sum (+ (/ 1.0 24.0) (* x sum)))
  (let sum (+ (/ 1.0 6.0) (* x sum)))
  (+ x (* x x (+ 0.5 (* x sum)))))

;; e^rest·2^twos, in two steps since 2^twos alone may not be a float.
(func scaled-exp ((rest f32) (twos f32)) f32
  (let half (shr (i32 twos) 1))
  (let first (bitcast f32 (shl (+ half 127) 23)))
  (* (+ 1 (call expm1-near-0 rest)) first (bitcast f32 (shl (+ (- (i32 twos) half) 127) 23))))

;; e^x·2^more. The first part of ln 2 is so short that its product is exact.
(func exp-times ((x f32) (more f32)) f32
  (let near (min (max x -110) 110))
  (let twos (round-even (* near 1.442695)))
  (let rest (+ (- near (* twos 0.693359375)) (* twos 2.1219444e-4)))
  (select (is-nan x) x (call scaled-exp rest (+ twos more))))

(func exp ((x f32)) f32
  (call exp-times x 0))

(func exp2 ((x f32)) f32
  (let near (min (max x -160) 160))
  (let twos (round-even near))
  (select (is-nan x) x (call scaled-exp (* (- near twos) 0.6931472) twos)))

(func expm1 ((x f32)) f32
  (if (< (abs x) 0.34) (call expm1-near-0 x) (- (call exp x) 1)))

(func is-negative ((x f32)) bool
  (< (bitcast i32 x) 0))

;; An odd function of x, from its value at |x|.
(func odd ((x f32) (value f32)) f32
  (select (call is-negative x) (neg value) value))

(func sinh ((x f32)) f32
  (let t (call expm1 (abs x)))
  (call odd x (select (> (abs x) 16) (call exp-times (abs x) -1) (* 0.5 (+ t (/ t (+ t 1)))))))

(func cosh ((x f32)) f32
  (let half (call exp-times (abs x) -1))
  (+ half (/ 0.25 half)))

(func tanh ((x f32)) f32
  (let t (call expm1 (* 2 (abs x))))
  (call odd x (select (> (abs x) 16) 1 (/ t (+ t 2)))))

;;; Logarithms

;; s·(1 + z/3 + z²/5 + ...) for |s| up to 0.42: atanh(s) if z is s², and atan(s) if z is -s².
(func odd-series ((s f32) (z f32)) f32
  (let sum (+ (/ 1.0 15.0) (* z (/ 1.0 17.0))))
  (let sum (+ (/ 1.0 13.0) (* z sum)))
  (let sum (+ (/ 1.0 11.0) (* z sum)))
  (let sum (+ (/ 1.0 9.0) (* z sum)))
  (let sum (+ (/ 1.0 7.0) (* z sum)))
  (let sum (+ (/ 1.0 5.0) (* z sum)))
  (+ s (* s z (+ (/ 1.0 3.0) (* z sum)))))

;; ln(1 + x), for x from √½ - 1 to √2 - 1. Halving the least numbers would lose a bit.
(func log1p-near-0 ((x f32)) f32
  (let s (/ x (+ x 2)))
  (select (< (abs x) 1e-10) x (* 2 (call odd-series s (* s s)))))

;; x as 2^twos times a number from √½ to √2, and that number's logarithm.
(func log-parts ((x f32)) (values f32 f32)
  (cond
    ((= x 0) (values 0.0 -inf))
    ((not (> x 0)) (values 0.0 nan))
    ((is-inf x) (values 0.0 x))
    (else
      (let is-denormal (< x 0x1p-126))
      (let bits (bitcast i32 (select is-denormal (* x 0x1p24) x)))
      (let twos (shr (- bits (bitcast i32 0.70710677)) 23))
      (let rest (bitcast f32 (- bits (shl twos 23))))
      (values (f32 (- twos (select is-denormal 24 0))) (call log1p-near-0 (- rest 1))))))

(func log ((x f32)) f32
  (let (twos rest) (call log-parts x))
  (+ (* twos 0.693359375) (- rest (* twos 2.1219444e-4))))

(func log2 ((x f32)) f32
  (let (twos rest) (call log-parts x))
  (+ twos (* rest 1.442695)))

(func log1p ((x f32)) f32
  (if (< (abs x) 0.29) (call log1p-near-0 x) (call log (+ x 1))))

(func asinh ((x f32)) f32
  (let a (abs x))
  (let value
    (if (> a 4096)
      (+ (call log a) 0.6931472)
      (call log1p (+ a (/ (* a a) (+ 1 (sqrt (+ (* a a) 1))))))))
  (call odd x value))

(func acosh ((x f32)) f32
  (let t (- x 1))
  (cond
    ((< t 0) nan)
    ((> x 4096) (+ (call log x) 0.6931472))
    (else (call log1p (+ t (sqrt (* t (+ t 2))))))))

(func atanh ((x f32)) f32
  (let a (abs x))
  (call odd x (* 0.5 (call log1p (/ (* 2 a) (- 1 a))))))

(func pow ((x f32) (y f32)) f32
  (let is-whole (= (trunc y) y))
  (let is-odd (and is-whole (!= (trunc (* y 0.5)) (* y 0.5))))
  (let magnitude (call exp2 (* y (call log2 (abs x)))))
  (cond
    ((or (= y 0) (= x 1) (and (= x -1) (is-inf y))) 1)
    ((and (< x 0) (not (is-inf x)) (not is-whole)) nan)
    (is-odd (call odd x magnitude))
    (else magnitude)))

;;; Angles

(func atan2 ((y f32) (x f32)) f32
  (let (low high) (values (min (abs y) (abs x)) (max (abs y) (abs x))))
  (let slope
    (cond
      ((= high 0) 0)
      ((= low high) 1)
      (else (/ low high))))
  ;; Past an eighth of a half turn, the angle is measured from the diagonal.
  (let is-steep (> slope 0.41421356))
  (let slope (select is-steep (/ (- slope 1) (+ slope 1)) slope))
  (let angle (+ (select is-steep 0.7853982 0) (call odd-series slope (neg (* slope slope)))))
  (let angle (select (> (abs y) (abs x)) (- 1.5707964 angle) angle))
  (let angle (select (call is-negative x) (- 3.1415927 angle) angle))
  (select (bit-or (is-nan x) (is-nan y)) nan (call odd y angle)))

(func atan ((x f32)) f32
  (call atan2 x 1))

(func other-side ((x f32)) f32
  (sqrt (* (- 1 x) (+ 1 x))))

(func asin ((x f32)) f32
  (call atan2 x (call other-side x)))

(func acos ((x f32)) f32
  (call atan2 (call other-side x) x))

;; The sine and cosine. π/2 is taken a few bits at a time, so that each product but the last is exact.
(func sin-cos ((x f32)) (values f32 f32)
  (let turns (round-even (* x 0.63661975)))
  (let rest
    (- x (* turns 0x1.92p0) (* turns 0x1.fb4p-12) (* turns 0x1.444p-24) (* turns 0x1.68c234p-39)))
  (let r
    (select (or (= turns 0) (is-nan rest)) (select (= turns 0) x rest) (min (max rest -0.8) 0.8)))
  (let z (* r r))
  (let sum (+ (/ -1.0 5040.0) (* z (/ 1.0 362880.0))))
  (let sum (+ (/ 1.0 120.0) (* z sum)))
  (let s (* r (+ 1 (* z (+ (/ -1.0 6.0) (* z sum))))))
  (let c (call other-side s))
  (let quarters (mod turns 4))
  (cond
    ((= quarters 0) (values s c))
    ((= quarters 1) (values c (neg s)))
    ((= quarters 2) (values (neg s) (neg c)))
    (else (values (neg c) s))))

(func sin ((x f32)) f32
  (let (s c) (call sin-cos x))
  s)

(func cos ((x f32)) f32
  (let (s c) (call sin-cos x))
  c)

(func tan ((x f32)) f32
  (let (s c) (call sin-cos x))
  (/ s c))
