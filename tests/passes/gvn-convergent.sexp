;; passes: gvn
;; unchanged: the exit removes lanes, so the second ballot is another value; and a fast sum is not a strict one.
;; on devices: check only, since a subgroup may have fewer than four lanes
(module convergent
  (buffer out (array u32))
  (func sums ((x f32)) f32
    (- (+ x 1.0) (+ x 1.0 :floats fast)))
  (kernel main :workgroup 4
    (let i (local-index))
    (let before (ballot true))
    (when (= i 0) (return))
    (store out i (- (extract before :x) (extract (ballot true) :x)))))

(data out 0 0 0 0)
(run main)
(expect out 0 1 1 1)
(expect (call sums 2) 0)
