;; passes: bounds-zero
(module bounds
  (struct List (count u32) (items (array u32)))
  (buffer list List)
  (buffer out (array u32))
  (func read ((cell (ptr local u32))) u32
    (load cell))
  (kernel main :workgroup 1
    (let i (load list :count))
    (var table (const (array u32 2) 10 20))
    (store out 0 (call read (at table i)))
    (store out 1 (extract (vector (u32 30) 40) i))
    (store out 2 (atomic-add list :items i 1))))

(data list 1 50 60)
(data out 0 0 0)
(run main)
(expect out 20 40 60)

(data list 7 50 60)
(expect-fault bounds (run main))
(set :passes bounds-zero)
(run main)
(expect out 0 0 0)
(expect list 7 50 60)
