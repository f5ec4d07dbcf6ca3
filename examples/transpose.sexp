;; Specialization constants: the tile's size sets the workgroup and its memory, and is chosen by the script.
(module transpose
  (spec-constant tile-size u32 4)
  (buffer before (array i32) :read-only)
  (buffer after (array i32))
  (workgroup tile (array (array i32 tile-size) tile-size))

  (kernel main :workgroup (tile-size tile-size)
    (let width (* (workgroup-count :x) tile-size))
    (let (x y) (values (local-id :x) (local-id :y)))
    (store tile y x (load before (+ (* (global-id :y) width) (global-id :x))))
    (barrier)
    (let row (+ (* (workgroup-id :x) tile-size) y))
    (let column (+ (* (workgroup-id :y) tile-size) x))
    (store after (+ (* row width) column) (load tile x y))))

(data before (iota 64))
(data after (zeros 64))
(run main :groups (2 2))
(expect after :at 0 (0 8 16 24 32 40 48 56 1 9))

(specialize tile-size 8)
(data after (zeros 64))
(run main)
(expect after :at 56 (iota 8 :from 7 :step 8))
