;; Runs a WGSL shader, which needs no other tool.
(import "collatz.wgsl")

(data numbers 1 2 3 27)
(run)
(expect numbers 0 1 7 111)
