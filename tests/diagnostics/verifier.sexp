(module memory
  (struct Early (items (array u32)) (count u32))
  (struct Pair (a u32) (b f64))
  (buffer flags (array bool))
  (buffer early Early)
  (workgroup open (array u32))
  (buffer huge (array (array f64 100000) 100000))
  (buffer overlapping Pair :layout (offsets 4 0))
  (buffer misaligned Pair :layout (offsets 0 4))
  (buffer tight (array f64) :layout (stride 4))
  (buffer first u32 :binding 9)
  (uniform second u32 :binding 9)
  (push-constant p f64 :offset 4)
  (spec-constant v (vec 2 u32) 1))

(module pushed
  (push-constant p f64 :offset 0)
  (push-constant q u32 :offset 4)
  (kernel main :workgroup 1
    (load p)
    (load q)))

(module stages
  (input unplaced f32)
  (image plain 2d rgba8 :attachment 0))

(module stages
  (texture photo 2d f32 :combined)
  (output colour (vec 4 f32) :location 0)
  (kernel flat :workgroup 1
    (ddx 1.0))
  (kernel drawn :workgroup 1
    (store colour 1.0))
  (kernel unlevelled :workgroup 1
    (sample photo (vector 0.5 0.5)))
  (shader counted :stage vertex
    (global-id :x))
  (shader shaped :stage fragment :modes (triangles)
    (return)))

(module bodies
  (kernel big :workgroup (64 64))
  (func twice ((n i32))
    (switch n
      (case (1))
      (case (2 1))))
  (func leak ((p (ptr local u32)))
    (ptr local u32)
    p)
  (func choose ((c bool) (p (ptr local u32))) u32
    (load (if c p p))))

(module recursion
  (func even ((n u32)) bool
    (or (= n 0) (call odd (- n 1))))
  (func odd ((n u32)) bool
    (and (!= n 0) (call even (- n 1)))))

;; fine
(module specialised
  (spec-constant size u32 4)
  (kernel main :workgroup size))

;; fine
(specialize size 2000)

(run)

(specialize sise 2)

(func whole ((p (ptr workgroup (array u32 size))))
  (load p))
