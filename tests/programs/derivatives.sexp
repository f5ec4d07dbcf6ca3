;; Derivatives whose values are known exactly, where tools most often go wrong: nested loops, early exits, variables that
;; are overwritten, and a NaN that is computed but not chosen.
;; miscompiled by: Mesa 22.3
(module derivatives
  ;; x^(0 + 1 + ... + n-1), by an inner loop whose trips depend on the outer one.
  (func triangle ((x f32) (n u32)) f32
    (var product 1.0)
    (for (i 0 n)
      (for (j 0 i) (store product (* (load product) x))))
    (load product))
  (gradient triangle-gradient triangle :trips 4)
  (tangent triangle-tangent triangle)

  ;; It leaves both loops at once as soon as the sum passes a limit, and skips the rest of an outer trip.
  (func search ((x f32) (y f32)) f32
    (var sum 0.0)
    (for :label outer (i 0 3)
      (for (j 0 3)
        (when (= j 2) (continue outer))
        (store sum (+ (load sum) (* x y)))
        (when (> (load sum) 20) (return (* (load sum) x))))
      (store sum 1000.0))
    (load sum))
  (gradient search-gradient search)

  ;; A cell is overwritten after it is read, and the index is computed.
  (func cells ((x f32) (y f32) (i u32)) f32
    (var table (array f32 2))
    (store table 0 x)
    (store table 1 y)
    (store table i (* (load table 0) (load table 1)))
    (+ (load table 0) (* 10 (load table 1))))
  (gradient cells-gradient cells)
  (tangent cells-tangent cells :wrt y)

  (func safe-root ((x f32)) f32
    (select (> x 0) (sqrt x) (* 3 x)))
  (gradient safe-root-gradient safe-root)

  (func square ((x f32)) f32
    (* x x))
  (func cube-of ((x f32)) f32
    (* x (call square x)))
  (gradient cube-gradient cube-of)
  (tangent cube-curvature cube-gradient)

  (func transform ((m (mat 2 2 f32)) (v (vec 2 f32))) (vec 2 f32)
    (mat-mul m v))
  (gradient transform-gradient transform)

  (func cases ((x f32) (n u32)) f32
    (switch n
      (case (0) (* x x))
      (case (1 2) (neg x))
      (else 5.0)))
  (gradient cases-gradient cases)

  (buffer slopes (array f32))
  ;; Each lane makes its own number of trips.
  (kernel main :workgroup 5
    (let (value slope) (call triangle-gradient 2 (local-index)))
    (store slopes (local-index) slope)))

(data slopes (zeros 5))
(run main)
(expect slopes 0 0 1 12 192)
(expect (call triangle-tangent 2 4 0.5) 64 96)

;; A loop that passes its bound is a fault.
(expect-fault assert (call triangle-gradient 1 6))

(expect (call search-gradient 1 2) 12 12 6)
(expect (call search-gradient 2 4) 48 48 12)
(expect (call cells-gradient 2 3 0) 36 3 12)
(expect (call cells-gradient 2 3 1) 62 31 20)
(expect (call cells-tangent 2 3 1 1) 62 20)
(expect (call safe-root-gradient -4) -12 3)
(expect (call cube-curvature 2 1) 8 12 12 12)
(expect (call cube-curvature 0 1) 0 0 0 0 :tolerance 0)
(expect
  (call transform-gradient (const (mat 2 2 f32) 1 2 3 4) (vector 5 6) (vector 1 10))
  (23 34) (5 50 6 60) (21 43))
(expect (call cases-gradient 3 0) 9 6)
(expect (call cases-gradient 3 2) -3 -1)
(expect (call cases-gradient 3 7) 5 0)
