;; Private, local and workgroup memory, and pointers as parameters.
(module memory
  (struct Cell (flag bool) (wide i64) (small u8))
  (buffer out (array u32))
  (private squares (array u32 5) 0 1 4 9 16)
  (private calls u32 0)
  (workgroup cells (array Cell 4))

  (func swap ((a (ptr local u32)) (b (ptr local u32)))
    (let old (load a))
    (store a (load b))
    (store b old)
    (store calls (+ (load calls) 1)))

  ;; The variable starts afresh at each call.
  (func count-to ((n u32)) u32
    (var total (u32 0))
    (for (i 0 n) (store total (+ (load total) 1)))
    (load total))

  (func fill ((cell (ptr workgroup Cell)) (n u32))
    (store cell (make Cell (= (bit-and n 1) 1) (shl (i64 n) 33) (u8 (* n 100)))))

  (kernel main :workgroup 4
    (let (i l) (values (global-id :x) (local-id :x)))
    (var row (array u32 4) (const (array u32 4) 10 20 30 40))
    (var one (u32 1))
    (call swap (at row l) (at row 0))
    (call swap one one)
    (store out i (+ (load row 0) (load one) (load squares l) (* 100 (load calls))))
    (call fill (at cells l) i)
    (barrier)
    (let other (load cells (- 3 l)))
    (store out
      (+ i 8)
      (+
        (u32 (extract other :flag))
        (u32 (shr (extract other :wide) 32))
        (u32 (extract other :small))))
    (store out (+ i 16) (+ (call count-to l) (call count-to 2)))))

(data out (zeros 24))
(run main :groups 2)
(expect out (repeat 2 211 222 235 250) (51 204 103 0 203 100 255 152) (repeat 2 2 3 4 5))
