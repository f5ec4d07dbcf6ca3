;; Correct programs that come close to a fault. An undefined value is one only if it matters.
(module harmless
  (struct Pair (set u32) (unset u32))
  (buffer out (array u32))
  (workgroup half-filled (array u32 8))

  (kernel main :workgroup 4
    (let i (local-index))
    (let count (* i 16))
    (store out i (select (< count 32) (shl (u32 1) count) 0))
    (var pair Pair)
    (var copy Pair)
    (store pair :set i)
    (store copy (load pair))
    (var late u32)
    (if (< i 2) (store late 1) (store late 2))
    (store half-filled i (+ (load copy :set) (load late)))
    (barrier)
    (let beyond (load half-filled (+ i 2)))
    (store out (+ i 4) (select (< i 2) beyond 0))
    (let next (shuffle-down i 1))
    (store out (+ i 8) (u32 (subgroup-or (= next 2) :scan exclusive)))
    (when (> i 100) (store half-filled 1000 (/ i 0)))))

(data out (zeros 12))
(run main)
(expect out 1 65536 0 0 4 5 0 0 0 0 1 1)
