;; Textures: fetching, filtering, wrapping, levels, gathering and comparing. Every place is a multiple of
;; an eighth, so a device's fixed-point weights are exact.
;; not in PTX: images
(module sampling
  (texture steps 2d f32)
  (texture depths 2d f32 :combined)
  (sampler smooth)
  (sampler blocky)
  (buffer out (array f32))
  (buffer corners (vec 4 f32))

  (kernel main :workgroup 1
    (store out 0 (extract (fetch steps (vector 1 1) :lod 0) :x))
    (store out 1 (extract (fetch steps (vector 0 0) :lod 1) :x))
    (store out 2 (extract (sample steps (vector 0.5 0.25) :sampler smooth :lod 0.0) :x))
    (store out 3 (extract (sample steps (vector 0.5 0.5) :sampler smooth :lod 0.0) :x))
    (store out 4 (extract (sample steps (vector 0.25 0.25) :sampler smooth :lod 0.5) :x))
    (store out 5 (extract (sample steps (vector -3.0 0.75) :sampler smooth :lod 0.0) :x))
    (store out 6 (extract (sample steps (vector 1.75 -0.25) :sampler blocky :lod 0.0) :x))
    (store out 7
      (extract
        (sample steps (vector 0.25 0.25) :sampler blocky :lod 0.0 :offset (const (vec 2 i32) 1 0))
        :x))
    (store out 8
      (extract
        (sample steps (vector 0.25 0.25) :sampler blocky :dx (vector 1.0 0.0) :dy (vector 0.0 1.0))
        :x))
    (store out 9
      (extract (sample-projected steps (vector 1.5 0.5 2.0) :sampler blocky :lod 0.0) :x))
    (store out 10 (sample depths (vector 0.25 0.5) :compare 0.5 :lod 0.0))
    (store out 11 (sample depths (vector 0.75 0.5) :compare 0.5 :lod 0.0))
    (store out 12 (f32 (image-levels steps)))
    (store out 13 (f32 (extract (image-size steps :lod 1) :x)))
    (store corners (gather steps (vector 0.5 0.5) :sampler blocky :component 0))))

(texels steps :size (2 2) :format r32f :levels 2 (0 4 8 16) 100)
(texels depths :size (2 1) :format depth32f 0.25 0.75)
(sampling smooth :filter linear :mipmap linear :wrap clamp-to-edge)
(sampling depths :compare <)
(data out (zeros 14))
(run main)
(expect out 16 100 2 7 50 8 16 4 100 4 0 1 2 1)
(expect corners 8 16 4 0)
