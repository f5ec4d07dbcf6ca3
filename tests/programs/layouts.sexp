;; One buffer seen both as words and through each layout, so that every offset is pinned.
(module layouts
  (struct Inner (a f32) (v (vec 3 f32)))
  (struct Mixed (x f32) (inner Inner) (after f32) (pair (array f32 2)) (m (mat 2 2 f32)))
  (struct Spelt (late f32) (rows (mat 2 3 f32)) (early (array (vec 2 f32) 2)))
  (buffer words (array f32) :aliased :binding 0)
  (buffer as-std430 Mixed :aliased :binding 0)
  (buffer as-std140 Mixed :aliased :binding 0 :layout std140)
  (buffer as-scalar Mixed :aliased :binding 0 :layout scalar)
  (buffer as-spelt Spelt :aliased :binding 0 :layout
    (offsets 100 (48 (row-major 16)) (8 (stride 16))))
  (buffer copy Mixed :set 1 :binding 3)
  (uniform settings Mixed)
  (push-constant small u32)
  (push-constant pushed Inner)

  (kernel gather :workgroup 1
    (store copy (load settings))
    (store copy :inner (load pushed))
    (store copy :x (f32 (load small))))

  (kernel write-column :workgroup 1
    (store as-spelt :rows 1 (vector -1.0 -2 -3))))

(data words (iota 32))
(expect (load as-std430) 0 (4 8 9 10) 12 (13 14) (16 17 18 19))
(expect (load as-std140) 0 (4 8 9 10) 12 (16 20) (24 25 28 29))
(expect (load as-scalar) 0 (1 2 3 4) 5 (6 7) (8 9 10 11))
(expect (load as-spelt) 25 ((12 16 20) (13 17 21)) ((2 3) (6 7)))
(expect (array-length words) 32)
(run write-column)
(expect words :at 12 (12 -1 14 15 16 -2 18 19 20 -3))

(data settings (iota 12))
(data small 70)
(data pushed :a 71 :v (72 73 74))
(run gather)
(expect copy 70 (71 72 73 74) 5 (6 7) (8 9 10 11))
