;; Constructs, exits and shorthand, with lanes going different ways.
(module control
  (buffer out (array i32))

  (func classify ((n i32)) i32
    (switch n
      (case (0) 10)
      (case (1 2 -1) (return 20))
      (else
        (cond
          ((< n 0) -1)
          ((< n 5) 30)
          (else 40)))))

  (func wide-case ((n u64)) u32
    (switch n
      (case (0x100000000) 1)
      (case (0) 2)
      (else 3)))

  (func narrow-case ((n i8)) u32
    (switch n
      (case (-1) 1)
      (case (127) 2)
      (else 3)))

  ;; An exit from inside a switch inside two loops.
  (func first-factors ((n i32)) (values i32 i32)
    (block search
      (for :label rows (a 2 n)
        (for (b 2 n)
          (switch (sign (- (* a b) n))
            (case (0) (exit search a b))
            (case (1) (continue rows)))))
      (values 1 n)))

  ;; The parameters change places all at once.
  (func fibonacci ((n i32)) i32
    (loop next ((left n) (a 0) (b 1))
      (if (= left 0) a (continue next (- left 1) b (+ a b)))))

  (func rotate ((n i32)) i32
    (loop next ((left n) (a 1) (b 2) (c 3))
      (when (> left 0) (continue next (- left 1) b c a))
      (+ (* 100 a) (* 10 b) c)))

  (func count-down ((from i32)) i32
    (var digits 0)
    (for (i from 0 -2)
      (store digits (+ (* (load digits) 10) i)))
    (while (> (load digits) 99)
      (store digits (/ (load digits) 10)))
    (load digits))

  ;; The division is never reached with a zero.
  (func divides ((d i32) (n i32)) bool
    (and (!= d 0) (or (= d 1) (= (rem n d) 0))))

  (func leave-if ((n i32)) i32
    (if :label choice (> n 0)
      (do
        (unless (< n 3) (exit choice 7))
        8)
      (do
        (when (< n -100) (unreachable))
        9)))

  (kernel main :workgroup 8
    (let i (i32 (global-id :x)))
    (let (a b) (call first-factors (+ i 8)))
    (store out i (call classify (- i 2)))
    (store out (+ i 8) (+ (* a 100) b))
    (store out (+ i 16) (call fibonacci i))
    (store out (+ i 24) (call rotate i))
    (store out (+ i 32) (call count-down i))
    (store out (+ i 40) (i32 (call divides i 6)))
    (when (= i 7) (return))
    (store out (+ i 48) (call leave-if i))))

(data out (zeros 56))
(run main)
(expect out (-1 20 10 20 20 30 30 40) (204 303 205 111 206 113 207 305) (0 1 1 2 3 5 8 13)
  (123 231 312 123 231 312 123 231) (0 1 2 31 42 53 64 75) (0 1 1 1 0 0 1 0) (9 8 8 7 7 7 7 0))
(expect (values (call wide-case 0x100000000) (call wide-case 0) (call wide-case 1)) 1 2 3)
(expect (values (call narrow-case -1) (call narrow-case 127) (call narrow-case 0)) 1 2 3)
