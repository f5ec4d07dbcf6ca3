(module several-at-once
  (buffer numbers (array flaot))
  (buffer totals (array f32))
  (kernal first :workgroup 1)
  (func half ((x f32)) f32
    (* x 0.5))
  (kernel main :workgroup 64
    (let index (global-id :x))
    (let bad (sqr 2.0))
    (store totals indx bad)
    (store numbers index 1.0)
    (store totals index (call haf 1.0))
    (store totals index (half 1.0))))

(func scoped ((c bool)) i32
  (when c (let inner 1))
  inner)

(func labels ()
  (block outer
    (loop inner ()
      (exit outre))))

(func not-a-loop ()
  (block b (continue b)))

(module twice
  (buffer a u32)
  (constant a u32 1)
  (struct Loop (next Loop)))

(module fields
  (struct Body (position vec3) (mass f32))
  (struct Ship (position (vec 3 f32)) (mass f32))
  (func f ((s Ship)) f32
    (extract s :mas))
  (func g ((s Ship)) f32
    (extract s :position :w)))

(buffer b u32 :readonly)

(shared tile (array f32 4))

(expct 1 1)

(help sinn)

(opt inline mem2regs)

(buffer %1 u32)
