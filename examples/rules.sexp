;; Rewrite rules. Each is tested as it is defined, and `simplify`, which is part of `O`, then applies it.
;; Try `sxir opt examples/rules.sexp --show diff`, and then take a condition away.
(rule double (* ?x 2) (shl ?x 1))

;; A test on a variable makes it a constant, and arithmetic on constants is done as the rule is applied.
(rule times-power (* ?x ?c) (shl ?x (find-lsb ?c)) (= (bit-count ?c) 1))

;; For floats this fails on NaN.
(rule least (select (< ?x ?y) ?x ?y) (min ?x ?y) (is ?x integer))

(module rules
  (buffer numbers (array u32))

  (kernel main :workgroup 4
    (let x (load numbers (local-index)))
    (let bounded (select (< x 100) x 100))
    (store numbers (local-index) (+ (* bounded 2) (* 16 x)))))

(data numbers 0 1 100 200)
(run main)
(expect numbers 0 18 1800 3400)
