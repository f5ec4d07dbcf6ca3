;; Runs a GLSL shader, with a macro, a specialization constant, and push constants by name.
(import "matvec.comp" :define "BLOCK=4")

(specialize RELU true)
(data w (:scale 0.5 :weights 1 2 3 4) (:scale 2 :weights -1 -1 -1 1))
(data x 1 2 3 4)
(data y 0 0)
(data columns 4)
(data bias 1)
(run main :groups 2)
(expect y 16 0)
