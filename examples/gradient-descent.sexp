;; Fits a damped wave, a·e^(-d·t)·cos(w·t), to some samples by gradient descent.
;;
;; `loss` is an ordinary function, and the definition `gradient` makes another of it. See what that is with
;; `sxir import`, and test it against finite differences with `sxir gradient examples/gradient-descent.sexp loss`.
(module gradient-descent
  (struct Wave (height f32) (damping f32) (frequency f32))
  (buffer wave Wave)
  (buffer samples (array f32) :read-only)
  (buffer error f32)

  (func at-time ((wave Wave) (t f32)) f32
    (*
      (extract wave :height)
      (exp (neg (* (extract wave :damping) t)))
      (cos (* (extract wave :frequency) t))))

  ;; The mean squared error. The samples are a quarter of a second apart.
  (func loss ((wave Wave)) f32
    (var sum 0.0)
    (for (i 0 (array-length samples))
      (let miss (- (call at-time wave (* 0.25 (f32 i))) (load samples i)))
      (store sum (+ (load sum) (* miss miss))))
    (/ (load sum) (f32 (array-length samples))))

  ;; The loop's trips depend on the buffer, so reverse mode needs a bound for them.
  (gradient loss-gradient loss :trips 16)

  (kernel descend :workgroup 1
    (for (step 0 400)
      (let (value slope) (call loss-gradient (load wave)))
      (store error value)
      (store wave :height (- (load wave :height) (* 0.5 (extract slope :height))))
      (store wave :damping (- (load wave :damping) (* 0.5 (extract slope :damping))))
      (store wave :frequency (- (load wave :frequency) (* 0.5 (extract slope :frequency)))))))

;; These are of the wave with height 1.5, damping 0.5 and frequency 2.
(data samples 1.5000 1.1617 0.6312 0.0729 -0.3786 -0.6432 -0.7015 -0.5856 -0.3607 -0.1027 0.1219
  0.2688)
(check-gradient loss 1 1 1.5)

(data wave :height 1 :damping 1 :frequency 1.5)
(run descend)
(expect wave :height 1.5 :damping 0.5 :frequency 2 :tolerance 1e-3)
(expect error 0 :tolerance 1e-6)
