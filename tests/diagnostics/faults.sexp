;; fine
(module faults
  (struct Row (cells (array u32 3)))
  (buffer out (array u32))
  (buffer flag u32)
  (workgroup rows (array Row 2))
  (func share ((total u32) (among u32)) u32
    (/ total among))
  (kernel overrun :workgroup 64
    (store out (global-id :x) 1))
  (kernel inner :workgroup (2 2)
    (store rows 0 :cells (- (i32 (local-id :x)) (i32 (local-id :y))) 1))
  (kernel divide :workgroup 4
    (store out 0 (call share 12 (- 2 (local-id :x)))))
  (kernel shift :workgroup 4
    (let bit (shl (u32 1) (* (local-id :x) 20)))
    (store out (local-id :x) (+ bit 1)))
  (kernel shuffle :workgroup 4
    (when (= (shuffle-down (lane-id) 1) 0) (return)))
  (kernel unwritten :workgroup 2
    (store rows 0 :cells 0 1)
    (barrier)
    (store out (load rows (local-id :x) :cells 0) 1))
  (kernel endless :workgroup 2
    (loop next ((n (local-id :x)))
      (when (= n 10) (exit next))
      (continue next (+ n 2))))
  (kernel spin :workgroup 2
    (if (= (local-id :x) 0) (while (= (atomic-load flag) 0)) (atomic-store flag 1))))
(data out (iota 100))
(set :max-trips 1000)

(run overrun :groups 1000)

(run inner)

(run divide)

(run shift)

(run shuffle)

(run unwritten)

(run endless)

(run spin)

(/ -2147483648 -1)

(u8 (+ 200.0 (f32 (load out 56))))

(extract (vector 1 2) (load out 2))

(clamp 1 3 2)

(bit-extract 1 30 3)

(do
  (let unused (/ 5 (shl 1 (load out 33))))
  0)

(unreachable)

(kernel parted :workgroup 4
  (when (< (local-id :x) 3) (barrier)))
(run parted)
