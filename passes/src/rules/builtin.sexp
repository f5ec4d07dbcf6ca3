;; The rules of `simplify`. Each keeps every bit of a defined result, so none needs `:floats fast`.
;;
;; A rule applies at every type where both its sides make sense. Operands that may swap match in either order, and
;; arithmetic on constants is done as the rule is applied.

;;; Operands that change nothing

(rule add-zero (+ ?x 0) ?x (is ?x integer))
(rule add-negative-zero (+ ?x -0.0) ?x)
(rule subtract-zero (- ?x 0) ?x)
(rule multiply-by-one (* ?x 1) ?x)
(rule divide-by-one (/ ?x 1) ?x)
(rule scale-by-one (scale ?x 1) ?x)
(rule or-nothing (bit-or ?x 0) ?x)
(rule xor-nothing (bit-xor ?x 0) ?x)
(rule and-everything (bit-and ?x ?c) ?x (= (bit-not ?c) 0))
(rule shl-by-zero (shl ?x 0) ?x)
(rule shr-by-zero (shr ?x 0) ?x)

;;; Operands that decide everything

(rule multiply-by-zero (* ?x 0) 0 (is ?x integer))
(rule remainder-by-one (rem ?x 1) 0 (is ?x integer))
(rule modulo-one (mod ?x 1) 0 (is ?x integer))
(rule and-nothing (bit-and ?x 0) 0)
(rule or-everything (bit-or ?x ?c) ?c (= (bit-not ?c) 0))
(rule never-below-zero (< ?x 0) false (is ?x unsigned))
(rule always-at-least-zero (>= ?x 0) true (is ?x unsigned))

;;; The same operand twice

(rule subtract-itself (- ?x ?x) 0 (is ?x integer))
(rule xor-itself (bit-xor ?x ?x) 0)
(rule and-itself (bit-and ?x ?x) ?x)
(rule or-itself (bit-or ?x ?x) ?x)
(rule min-of-itself (min ?x ?x) ?x)
(rule max-of-itself (max ?x ?x) ?x)
(rule equals-itself (= ?x ?x) true (is ?x integer bool))
(rule differs-from-itself (!= ?x ?x) false (is ?x integer bool))
(rule below-itself (< ?x ?x) false)
(rule above-itself (> ?x ?x) false)
(rule at-most-itself (<= ?x ?x) true (is ?x integer))
(rule at-least-itself (>= ?x ?x) true (is ?x integer))

;;; Operations that undo each other

(rule negate-twice (neg (neg ?x)) ?x)
(rule flip-twice (bit-not (bit-not ?x)) ?x)
(rule not-twice (not (not ?x)) ?x)
(rule transpose-twice (transpose (transpose ?m)) ?m)
(rule abs-twice (abs (abs ?x)) (abs ?x))
(rule abs-of-negation (abs (neg ?x)) (abs ?x))
(rule add-then-subtract (- (+ ?x ?y) ?y) ?x (is ?x integer))
(rule subtract-then-add (+ (- ?x ?y) ?y) ?x (is ?x integer))
(rule xor-twice (bit-xor (bit-xor ?x ?y) ?y) ?x)

;;; Negation

(rule add-negation (+ ?x (neg ?y)) (- ?x ?y))
(rule subtract-negation (- ?x (neg ?y)) (+ ?x ?y))
(rule subtract-from-zero (- 0 ?x) (neg ?x) (is ?x integer))
(rule multiply-by-minus-one (* ?x -1) (neg ?x))
(rule multiply-negations (* (neg ?x) (neg ?y)) (* ?x ?y))

;;; Constants that meet

(rule add-constants (+ (+ ?x ?a) ?b) (+ ?x (+ ?a ?b)) (is ?x integer) (constant ?a ?b))
(rule subtract-constants (- (- ?x ?a) ?b) (- ?x (+ ?a ?b)) (is ?x integer) (constant ?a ?b))
(rule add-then-subtract-constant (- (+ ?x ?a) ?b) (+ ?x (- ?a ?b)) (is ?x integer) (constant ?a ?b))
(rule subtract-then-add-constant (+ (- ?x ?a) ?b) (+ ?x (- ?b ?a)) (is ?x integer) (constant ?a ?b))
(rule multiply-constants (* (* ?x ?a) ?b) (* ?x (* ?a ?b)) (is ?x integer) (constant ?a ?b))
(rule and-constants (bit-and (bit-and ?x ?a) ?b) (bit-and ?x (bit-and ?a ?b)) (constant ?a ?b))
(rule or-constants (bit-or (bit-or ?x ?a) ?b) (bit-or ?x (bit-or ?a ?b)) (constant ?a ?b))
(rule xor-constants (bit-xor (bit-xor ?x ?a) ?b) (bit-xor ?x (bit-xor ?a ?b)) (constant ?a ?b))

;;; Powers of two

(rule divide-by-power (/ ?x ?c) (shr ?x (find-lsb ?c)) (is ?x unsigned) (= (bit-count ?c) 1))
(rule remainder-by-power (rem ?x ?c) (bit-and ?x (- ?c 1)) (is ?x unsigned) (= (bit-count ?c) 1))
(rule modulo-power (mod ?x ?c) (bit-and ?x (- ?c 1)) (> ?c 0) (= (bit-count ?c) 1))

;;; Truth

(rule and-true (bit-and ?p true) ?p)
(rule and-false (bit-and ?p false) false)
(rule or-true (bit-or ?p true) true)
(rule or-false (bit-or ?p false) ?p)
(rule is-true (= ?p true) ?p)
(rule is-false (= ?p false) (not ?p))
(rule is-not-false (!= ?p false) ?p)
(rule not-equal (not (= ?x ?y)) (!= ?x ?y))
(rule not-different (not (!= ?x ?y)) (= ?x ?y))
(rule not-below (not (< ?x ?y)) (>= ?x ?y) (is ?x integer))
(rule not-above (not (> ?x ?y)) (<= ?x ?y) (is ?x integer))
(rule not-at-most (not (<= ?x ?y)) (> ?x ?y) (is ?x integer))
(rule not-at-least (not (>= ?x ?y)) (< ?x ?y) (is ?x integer))

;;; Choices

(rule select-same (select ?p ?x ?x) ?x)
(rule select-truth (select ?p true false) ?p)
(rule select-falsehood (select ?p false true) (not ?p))
(rule select-negated (select (not ?p) ?x ?y) (select ?p ?y ?x))
(rule select-then-test (!= (select ?p 1 0) 0) ?p)
