;; Storage images and texel buffers: formats, queries, atomics, and a write that lands outside.
;; not in PTX: images
(module images
  (image colours 2d rgba8)
  (image halves 1d rgba16f :arrayed)
  (image counts 3d r32ui)
  (image run buffer r32i)
  (texture table buffer f32)
  (buffer sizes (array i32))

  (kernel main :workgroup 2
    (let x (i32 (local-index)))
    (let colour (image-read colours (vector x 0)))
    (image-write colours (vector x 1) (+ (swizzle colour :w :z :y :x) (vector 0.0 0.0 -2.0 2.0)))
    (image-write colours (vector x 2) colour)
    (image-write halves (vector x 1) (vector 0.5 -2.0 65504.0 (extract (fetch table x) :y)))
    (atomic-add (texel counts (vector 0 0 1)) (u32 (+ x 5)))
    (image-write run x (* (image-read run (+ x 2)) -2))
    (when (= x 0)
      (store sizes 0 (extract (image-size colours) :y))
      (store sizes 1 (extract (image-size halves) :y))
      (store sizes 2 (extract (image-size counts) :z))
      (store sizes 3 (image-size run)))))

(texels colours :size (2 2) (10 20 30 40) (255 0 128 1) (zeros 8))
(texels halves :size 2 :layers 3)
(texels counts :size (1 1 2) 1 100)
(texels run :size 4 0 0 7 -8)
(texels table :size 2 :format rg32f (1 2) (3 4))
(data sizes (zeros 4))
(run main)
(expect colours (10 20 30 40) (255 0 128 1) (40 30 0 255) (1 128 0 255))
(expect halves (zeros 8) (0.5 -2 65504 2) (0.5 -2 65504 4) (zeros 8))
(expect counts 1 111)
(expect run -14 16 7 -8)
(expect sizes 2 3 2 4)

(module outside
  (image picture 2d r32f)
  (buffer out f32)
  (kernel main :workgroup 1
    (store out (extract (image-read picture (vector 2 0)) :x))))

(texels picture :size (2 2))
(expect-fault undefined (run main))
