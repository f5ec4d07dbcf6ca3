;; Where an invocation is, in three dimensions, with a workgroup that is no power of two.
(module positions
  (spec-constant depth i32 2)
  (spec-constant is-doubled bool false)
  (buffer places (array (vec 4 u32)))

  (func digits ((v (vec 3 u32))) u32
    (+ (* 100 (extract v :z)) (* 10 (extract v :y)) (extract v :x)))

  (func size () u32
    (* (workgroup-size :x) (workgroup-size :y) (extract (workgroup-size) :z)))

  (kernel main :workgroup (3 1 depth)
    (let group (+ (workgroup-id :x) (* (workgroup-count :x) (workgroup-id :y))))
    (store places
      (+ (* group (call size)) (local-index))
      (vector
        (call digits (global-id))
        (call digits (local-id))
        (call digits (workgroup-id))
        (* (call digits (workgroup-count)) (if is-doubled 2 1))))))

(data places (zeros 144))
(run main :groups (2 3))
(expect places :at 0 (0 0 0 132) (1 1 0 132) (2 2 0 132) (100 100 0 132))
(expect places :at 35 (125 102 21 132))

(specialize depth 1)
(specialize is-doubled true)
(run main :groups (2 1))
(expect places :at 3 (3 0 1 224))

;; No workgroups at all is a dispatch too.
(data places (zeros 4))
(run main :groups 0)
(expect places 0 0 0 0)
