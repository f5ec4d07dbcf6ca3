(import "pointers.spvasm")

(data even 9 9 9)
(data odd 9 9 9)
(run)
(expect even 1 2 9)
(expect odd 9 1 2)
