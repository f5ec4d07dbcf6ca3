(module mixed
  (buffer x (array f32) :read-only)
  (push-constant a f32)
  (func f ((n u32) (y f32)) f32
    (+ y n))
  (func g () f32
    (* a 2.0))
  (func h ((n u32)) f32
    n)
  (func i ((n u32))
    (when n (store x n 1.0)))
  (func j ((c bool) (n u32) (y f32)) f32
    (if c y n))
  (func k ((v (vec 3 f32)) (s f32)) (vec 3 f32)
    (* v s))
  (func l ((d f64)) f64
    (sin d))
  (func m () i32
    (call f 1))
  (func n () i32
    (clamp 1 2))
  (func o ((n u32))
    (store n 1)))

(module control
  (func a () i32
    (return 1)
    2)
  (func b ()
    (loop next ((i 0))
      (continue next 1 2)))
  (func c ((n i32))
    (let (x y) n))
  (func d ((n i32)) i32
    (if (> n 0) 1))
  (func e ((n i32))
    (if (> n 0) (barrier) (barrier) (barrier)))
  (func f ()
    (let ((x 1)) x)))

(module composites
  (func a ((i i32)) i32
    (extract (const (array i32 2) 1 2) i))
  (func b () (vec 4 f32)
    (vector 1.0 2.0 3.0 4.0 5.0))
  (func c () u32
    (bitcast u32 (f64 1)))
  (func d () (vec 2 f32)
    (mat-mul (const (mat 3 2 f32) 0) (vector 1.0 2)))
  (func e ()
    (const (array u32 3) 1 2)))

(module sync
  (buffer n u32)
  (buffer small u8)
  (func a () u32
    (atomic-load n :order release))
  (func b ()
    (atomic-add small 1))
  (func c ()
    (barrier :scope device))
  (func d ()
    (fence :order relaxd))
  (func e () i32
    (subgroup-add 1 :cluster 3)))
