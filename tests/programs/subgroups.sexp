;; on devices: check only, since the values are for subgroups of 4.
;; Six invocations, so the second subgroup is not full.
(module subgroups
  (buffer out (array (array u32 6)))
  (workgroup passed (array u32 6))

  (kernel main :workgroup 6
    (let i (local-index))
    (let (x is-odd) (values (+ i 1) (= (bit-and i 1) 1)))
    (let odd (ballot is-odd))
    (store out 0 i
      (+ (* 1000 (subgroup-size)) (* 100 (subgroup-count)) (* 10 (subgroup-id)) (lane-id)))
    (store out 1 i (+ (u32 (elect)) (* 2 (u32 (vote-any (= i 5)))) (* 4 (u32 (vote-all (< i 5))))))
    (store out 2 i
      (+ (u32 (vote-equal (/ i 2))) (* 2 (u32 (inverse-ballot odd))) (* 4 (u32 (ballot-bit odd 3)))))
    (store out 3 i
      (+ (extract odd :x) (* 100 (ballot-count odd)) (* 1000 (ballot-count odd :scan exclusive))))
    (store out 4 i (+ (ballot-lowest odd) (* 10 (ballot-highest odd))))
    (store out 5 i
      (+ (broadcast x 1) (* 10 (broadcast-first x)) (* 100 (shuffle x (bit-and (+ i 1) 1)))))
    (store out 6 i (+ (shuffle-xor x 1) (* 10 (select is-odd (shuffle-up x 1) (shuffle-down x 1)))))
    (store out 7 i (+ (subgroup-add x) (* 100 (subgroup-add x :scan inclusive))))
    (store out 8 i
      (+ (subgroup-mul x :scan exclusive) (* 100 (subgroup-min x)) (* 1000 (subgroup-max x))))
    (store out 9 i (+ (subgroup-and x) (* 10 (subgroup-or x)) (* 100 (subgroup-xor x))))
    (store passed i x)
    (barrier :scope subgroup)
    (store out 10 i (load passed (bit-xor i 1)))))

(set :subgroup-size 4)
(data out (zeros 66))
(run main)
(expect out (4200 4201 4202 4203 4210 4211) (5 4 4 4 3 2) (4 6 4 6 1 3) (210 210 1210 1210 102 102)
  (31 31 31 31 11 11) (212 112 212 112 656 556) (22 11 44 33 66 55) (110 310 610 1010 511 1111)
  (4101 4101 4102 4106 6501 6505) (470 470 470 470 374 374) (2 1 4 3 6 5))
