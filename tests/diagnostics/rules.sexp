(rule unbound (+ ?x 1) ?y)

(rule bare ?x ?x)

(rule memory (load ?p) 0)

(rule branch (and ?p ?p) ?p)

(rule operands (+ ?x) ?x)

(rule kind (+ ?x 0) ?x (is ?x intger))

(rule ill-typed (+ ?x (< ?x ?x)) ?x)

(rule changes-type (+ ?x 0) (< ?x 0))

(rule never (+ ?x ?c) ?x (< ?c ?c))

(rule zero (+ ?x 0.0) ?x)
