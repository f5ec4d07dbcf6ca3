;; Operations with explicit masks, which lowering makes, written by hand.
(module warp
  (buffer out (array u32))

  (kernel main :workgroup 4
    (let odd (warp-ballot 0xf (= (bit-and (lane-id) 1) 1)))
    (warp-barrier 0xf)
    (store out (lane-id) (+ odd (warp-shuffle 0xf (* 100 (lane-id)) 2))))

  (kernel wrong-mask :workgroup 4
    (when (> (lane-id) 0) (warp-barrier 0xf))))

(data out (zeros 4))
(run main)
(expect out (repeat 4 210))
(expect-fault undefined (run wrong-mask))
