;; A `for` counts down whenever its step is negative, however the step is written.
(module counting
  (spec-constant stride i32 -3)

  ;; The digits of the result are the counter's values, in order.
  (func visit ((start i32) (end i32) (step i32)) i32
    (var digits 0)
    (for (i start end step)
      (store digits (+ (* (load digits) 10) i)))
    (load digits))

  (func negated ((step i64)) i64
    (var sum i64 0)
    (for :label next (i 9 0 (- step))
      (when (= i 5) (continue next))
      (store sum (+ (load sum) i)))
    (load sum))

  (func specialised () i32
    (var sum 0)
    (for (i 9 0 stride) (store sum (+ (load sum) i)))
    (load sum))

  ;; C's `for (i = start; i < end; i += step)`, which must not be printed as a `for`.
  (func while-less ((start i32) (end i32) (step i32)) i32
    (var iterations 0)
    (loop next ((i start))
      (when (>= i end) (exit next))
      (store iterations (+ (load iterations) 1))
      (continue next (+ i step)))
    (load iterations))

  (buffer visited (array i32))
  ;; Neighbouring lanes count in opposite directions.
  (kernel main :workgroup 4
    (let lane (local-index))
    (let step (load visited lane))
    (store visited lane (call visit 5 (+ 5 (* 4 (sign step))) step))))

(data visited 1 -1 3 -3)
(run main)
(expect visited 5678 5432 58 52)

(expect (call visit 1 5 -1) 0)
(expect (call visit 5 1 1) 0)
(expect (call visit 5 5 0) 0)
(expect (call negated 2) 20)
(expect (call specialised) 18)
(expect (call while-less 5 1 -1) 0)
