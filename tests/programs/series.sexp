;; Series. Saved scripts depend on these very values.
(module series
  (buffer ints (array i16))
  (buffer floats (array f32))
  (buffer longs (array u64))

  (kernel main :workgroup 1
    (store ints 0 (load ints 1))))

(data ints (iota 3 :from 5 :step -4) (repeat 2 7 (zeros 1)) (zeros 0) 9)
(run)
(expect ints 1 1 -3 7 0 7 0 9)
(data floats (iota 3 :from 0.5 :step 0.25))
(expect floats 0.5 0.75 1)
(expect floats 0.51 0.74 1 :tolerance 0.011)

(data longs (random 2))
(expect longs 0x8630c2ba6daab072 0xb26776a3400108c8)
(data ints (random 4 :seed 7 :from -3 :to 3))
(expect ints -2 1 -3 -3)
(data floats (random 2 :seed 7))
(expect floats 0.09035925 0.624992)
