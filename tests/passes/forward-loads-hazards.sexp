;; passes: forward-loads,dead-stores
;; unchanged: between each store and the next access comes a barrier, a buffer that may be the same one, an index
;; that may be the same, a call, or another trip.
(module hazards
  (buffer a (array u32))
  (buffer b (array u32))
  (workgroup tile (array u32 2))
  (func bump ((to (ptr local u32)))
    (store to (+ (load to) 1)))
  (kernel main :workgroup 2
    (let i (local-index))
    (store tile (- 1 i) 0)
    (barrier)
    (store tile i (+ i 1))
    (barrier)
    (var sum (u32 0))
    (store sum (load tile (- 1 i)))
    (call bump sum)
    (for (trip 0 2)
      (var cells (const (array u32 2) 0))
      (store cells 0 10)
      (store cells i 20)
      (store sum (+ (load sum) (load cells 0))))
    (store a i 1)
    (store b i (+ (load b i) (load sum)))
    (store a i (* 2 (load a i)))))

(data a 0 0)
(bind b a)
(run main)
(expect a 88 46)
