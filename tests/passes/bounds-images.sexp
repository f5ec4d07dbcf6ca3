;; passes: bounds-zero
;; not in PTX: images
(module images
  (image counts 2d r32ui)
  (texture steps 1d f32 :arrayed)
  (buffer place (array i32))
  (buffer out (array f32))
  (kernel main :workgroup 1
    (let (x level) (values (load place 0) (load place 1)))
    (atomic-add (texel counts (vector x 0)) 1)
    (store out 0 (f32 (extract (image-read counts (vector x 0)) :x)))
    (store out 1 (extract (fetch steps (vector x 0) :lod level :offset 1) :x))))

(texels counts :size (2 1) 5 6)
(texels steps :size 2 :format r32f :levels 2 1 2 3)
(data place -1 5)
(data out 9 9)
(expect-fault bounds (run main))
(set :passes bounds-zero)
(run main)
(expect out 0 0)
(expect counts 5 6)

(set :passes bounds-restrict)
(run main)
(expect out 7 3)
