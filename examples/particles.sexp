;; Structs, a uniform, a matrix, and two dispatches that work on the same buffer.
(module particles
  (struct Particle (position (vec 2 f32)) (velocity (vec 2 f32)) (bounces u32))
  (struct World (turn (mat 2 2 f32)) (floor f32) (time-step f32))
  (uniform world World)
  (buffer particles (array Particle))

  ;; A function may take a pointer, and so change its caller's memory.
  (func bounce ((particle (ptr buffer Particle)))
    (store particle :velocity :y (abs (load particle :velocity :y)))
    (store particle :bounces (+ (load particle :bounces) 1)))

  (kernel move :workgroup 2
    (let particle (at particles (global-id :x)))
    (let step (scale (load particle :velocity) (load world :time-step)))
    (store particle :position (+ (load particle :position) step))
    (when (< (load particle :position :y) (load world :floor))
      (call bounce particle)))

  (kernel turn :workgroup 2
    (let i (global-id :x))
    (store particles i :position (mat-mul (load world :turn) (load particles i :position)))))

;; A matrix is given by columns: this is a quarter turn. Padding is never written out.
(data world :turn ((0 1) (-1 0)) :floor 0 :time-step 0.5)
(data particles ((1 2) (2 2) 0) ((3 1) (1 -4) 0))
(run move)
(expect particles ((2 3) (2 2) 0) ((3.5 -1) (1 4) 1))
(run turn)
(expect particles :at (1 :position) (1 3.5))
