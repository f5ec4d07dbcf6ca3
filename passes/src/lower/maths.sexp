;; The transcendental functions, for targets that have none.
;;
;; Each is worked out in f64 to about 45 bits and rounded once, so that it almost always gives the
;; correctly rounded f32 that the interpreter does. With that much room, Taylor series will do.

;;; Exponentials

;; e^x - 1, for |x| up to ln(2)/2.
(func expm1-near-0 ((x f64)) f64
  (let sum (/ (f64 1.0) 479001600.0))
  (let sum (fma sum x (/ 1.0 39916800.0)))
  (let sum (fma sum x (/ 1.0 3628800.0)))
  (let sum (fma sum x (/ 1.0 362880.0)))
  (let sum (fma sum x (/ 1.0 40320.0)))
  (let sum (fma sum x (/ 1.0 5040.0)))
  (let sum (fma sum x (/ 1.0 720.0)))
  (let sum (fma sum x (/ 1.0 120.0)))
  (let sum (fma sum x (/ 1.0 24.0)))
  (let sum (fma sum x (/ 1.0 6.0)))
  (let sum (fma sum x (/ 1.0 2.0)))
  (let sum (fma sum x 1.0))
  (* sum x))

;; Past ±200 the f32 is infinite or zero anyway.
(func wide-exp ((x f64)) f64
  (let near (clamp x -200 200))
  (let twos (round-even (* near 1.4426950408889634)))
  (let rest (+ 1 (call expm1-near-0 (fma twos -0.6931471805599453 near))))
  (select (is-nan x) x (* rest (bitcast f64 (shl (+ (i64 twos) 1023) 52)))))

(func wide-expm1 ((x f64)) f64
  (if (< (abs x) 0.34) (call expm1-near-0 x) (- (call wide-exp x) 1)))

(func exp ((x f32)) f32
  (f32 (call wide-exp (f64 x))))

(func exp2 ((x f32)) f32
  (f32 (call wide-exp (* (f64 x) 0.6931471805599453))))

(func is-negative ((x f64)) bool
  (< (bitcast i64 x) 0))

;; An odd function of x, from its value at |x|.
(func odd ((x f64) (value f64)) f32
  (f32 (select (call is-negative x) (neg value) value)))

(func sinh ((x f32)) f32
  (let t (call wide-expm1 (abs (f64 x))))
  (call odd (f64 x) (* 0.5 (+ t (/ t (+ t 1))))))

(func cosh ((x f32)) f32
  (let t (call wide-exp (f64 x)))
  (f32 (* 0.5 (+ t (/ 1 t)))))

(func tanh ((x f32)) f32
  (let t (call wide-expm1 (* 2 (abs (f64 x)))))
  (call odd (f64 x) (/ t (+ t 2))))

;;; Logarithms

;; s·(1 + z/3 + z²/5 + ...) for |s| up to 0.2: atanh(s) if z is s², and atan(s) if z is -s².
(func odd-series ((s f64) (z f64)) f64
  (let sum (/ (f64 1.0) 19.0))
  (let sum (fma sum z (/ 1.0 17.0)))
  (let sum (fma sum z (/ 1.0 15.0)))
  (let sum (fma sum z (/ 1.0 13.0)))
  (let sum (fma sum z (/ 1.0 11.0)))
  (let sum (fma sum z (/ 1.0 9.0)))
  (let sum (fma sum z (/ 1.0 7.0)))
  (let sum (fma sum z (/ 1.0 5.0)))
  (let sum (fma sum z (/ 1.0 3.0)))
  (let sum (fma sum z 1.0))
  (* sum s))

;; ln(1 + x), for x from √½ - 1 to √2 - 1.
(func log1p-near-0 ((x f64)) f64
  (let s (/ x (+ x 2)))
  (* 2 (call odd-series s (* s s))))

(func wide-log ((x f64)) f64
  (cond
    ((= x 0) -inf)
    ((not (> x 0)) nan)
    ((is-inf x) x)
    (else
      ;; x is 2^twos times a number from √½ to √2.
      (let twos (shr (- (bitcast i64 x) (bitcast i64 (f64 0.7071067811865476))) 52))
      (let rest (bitcast f64 (- (bitcast i64 x) (shl twos 52))))
      (fma (f64 twos) 0.6931471805599453 (call log1p-near-0 (- rest 1))))))

(func wide-log1p ((x f64)) f64
  (if (< (abs x) 0.29) (call log1p-near-0 x) (call wide-log (+ x 1))))

(func log ((x f32)) f32
  (f32 (call wide-log (f64 x))))

(func log2 ((x f32)) f32
  (f32 (* (call wide-log (f64 x)) 1.4426950408889634)))

(func asinh ((x f32)) f32
  (let a (abs (f64 x)))
  (let value (call wide-log1p (+ a (/ (* a a) (+ 1 (sqrt (fma a a 1)))))))
  (select (is-inf x) x (call odd (f64 x) value)))

(func acosh ((x f32)) f32
  (let t (- (f64 x) 1))
  (select (< t 0) nan (f32 (call wide-log1p (+ t (sqrt (* t (+ t 2))))))))

(func atanh ((x f32)) f32
  (let a (abs (f64 x)))
  (call odd (f64 x) (* 0.5 (call wide-log1p (/ (* 2 a) (- 1 a))))))

(func pow ((x f32) (y f32)) f32
  (let is-whole (= (trunc y) y))
  (let is-odd (and is-whole (!= (trunc (* y 0.5)) (* y 0.5))))
  (let magnitude (call wide-exp (* (f64 y) (call wide-log (abs (f64 x))))))
  (cond
    ((or (= y 0) (= x 1) (and (= x -1) (is-inf y))) 1)
    ((and (< x 0) (not (is-inf x)) (not is-whole)) nan)
    (is-odd (call odd (f64 x) magnitude))
    (else (f32 magnitude))))

;;; Angles

(func wide-atan2 ((y f64) (x f64)) f32
  (let (low high) (values (min (abs y) (abs x)) (max (abs y) (abs x))))
  (let slope
    (cond
      ((= high 0) 0)
      ((= low high) 1)
      (else (/ low high))))
  ;; Halving the angle twice brings it within reach of the series.
  (let slope (/ slope (+ 1 (sqrt (fma slope slope 1)))))
  (let slope (/ slope (+ 1 (sqrt (fma slope slope 1)))))
  (let angle (* 4 (call odd-series slope (neg (* slope slope)))))
  (let angle (select (> (abs y) (abs x)) (- 1.5707963267948966 angle) angle))
  (let angle (select (call is-negative x) (- 3.141592653589793 angle) angle))
  (select (bit-or (is-nan x) (is-nan y)) nan (call odd y angle)))

(func atan2 ((y f32) (x f32)) f32
  (call wide-atan2 (f64 y) (f64 x)))

(func atan ((x f32)) f32
  (call wide-atan2 (f64 x) 1))

(func other-side ((x f64)) f64
  (sqrt (* (- 1 x) (+ 1 x))))

(func asin ((x f32)) f32
  (call wide-atan2 (f64 x) (call other-side (f64 x))))

(func acos ((x f32)) f32
  (call wide-atan2 (call other-side (f64 x)) (f64 x)))

;; Adds some quarter turns, keeping whole ones modulo 4 apart from the rest so that nothing is lost.
(func add-turns ((quarters f64) (rest f64) (more f64)) (values f64 f64)
  (let whole (round-even more))
  (let rest (+ rest (- more whole)))
  (let carry (round-even rest))
  (values (mod (+ quarters carry (mod whole 4)) 4) (- rest carry)))

;; The sine and cosine. 2/π is taken 28 bits at a time, so that each product with an f32 is exact.
(func sin-cos ((angle f32)) (values f64 f64)
  (let x (f64 angle))
  (let (quarters rest) (values (f64 0) (f64 0)))
  (let (quarters rest) (call add-turns quarters rest (* x 0xa2f9836p-28)))
  (let (quarters rest) (call add-turns quarters rest (* x 0xe4e4415p-56)))
  (let (quarters rest) (call add-turns quarters rest (* x 0x29fc275p-84)))
  (let (quarters rest) (call add-turns quarters rest (* x 0x7d1f534p-112)))
  (let (quarters rest) (call add-turns quarters rest (* x 0xddc0db6p-140)))
  (let (quarters rest) (call add-turns quarters rest (* x 0x295993cp-168)))
  (let (quarters rest) (call add-turns quarters rest (* x 0x439041fp-196)))
  (let (quarters rest) (call add-turns quarters rest (* x 0xe5163abp-224)))
  (let r (select (< (abs x) 0.78) x (* rest 1.5707963267948966)))
  (let z (* r r))
  (let sum (/ (f64 -1.0) 1307674368000.0))
  (let sum (fma sum z (/ 1.0 6227020800.0)))
  (let sum (fma sum z (/ -1.0 39916800.0)))
  (let sum (fma sum z (/ 1.0 362880.0)))
  (let sum (fma sum z (/ -1.0 5040.0)))
  (let sum (fma sum z (/ 1.0 120.0)))
  (let sum (fma sum z (/ -1.0 6.0)))
  (let sum (fma sum z 1.0))
  (let s (* sum r))
  (let c (call other-side s))
  (cond
    ((= quarters 0) (values s c))
    ((= quarters 1) (values c (neg s)))
    ((= quarters 2) (values (neg s) (neg c)))
    (else (values (neg c) s))))

(func sin ((x f32)) f32
  (let (s c) (call sin-cos x))
  (f32 s))

(func cos ((x f32)) f32
  (let (s c) (call sin-cos x))
  (f32 c))

(func tan ((x f32)) f32
  (let (s c) (call sin-cos x))
  (f32 (/ s c)))
