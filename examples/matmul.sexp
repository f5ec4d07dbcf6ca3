;; C = A·B for 256 × 256 matrices. Each workgroup makes a 16 × 16 tile of C, and brings in the tiles of
;; A and B that it needs through workgroup memory, so that each is read from the buffer only once.
(module matmul
  (constant n u32 256)
  ;; A, and then B.
  (buffer factors (array f32) :read-only)
  (buffer product (array f32))
  (workgroup tile-a (array f32 256))
  (workgroup tile-b (array f32 256))

  (kernel main :workgroup 256
    (let l (local-id :x))
    (let g (workgroup-id :x))
    (let (tx ty) (values (bit-and l 15) (shr l 4)))
    (let row (+ (* (shr g 4) 16) ty))
    (let column (+ (* (bit-and g 15) 16) tx))
    (var sum 0.0)
    (for (t 0 n 16)
      (store tile-a l (load factors (+ (* row n) t tx)))
      (store tile-b l (load factors (+ (* n n) (* (+ t ty) n) column)))
      ;; Wait until the tiles are whole...
      (barrier :memory workgroup)
      (for (k (u32 0) 16)
        (store sum (+ (load sum) (* (load tile-a (+ (* ty 16) k)) (load tile-b (+ (* k 16) tx))))))
      ;; ...and until everyone has finished with them.
      (barrier :memory workgroup))
    (store product (+ (* row n) column) (load sum))))

;; 0 to 6, over and over. Sixteen workgroups make the first 16 rows.
(data factors (repeat 18724 (iota 7)) (iota 4))
(data product (zeros 65536))
(run main :groups 16)
(expect product :at 0 (2280 2783 2033 1787))
(expect product :at 4092 (2828 2304 2319 2838 0))
