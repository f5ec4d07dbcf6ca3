;; passes: gradient=ramp
(module gradient
  (func ramp ((x f32) (slope f32)) f32
    (when (< x 0) (return (* 0.5 x)))
    (- x slope)))

(check-gradient ramp -1 3)
(check-gradient ramp 2 3)
