(import "references.comp")

(specialize LENGTH 3)
(memory words (array u32) 1 2 3 4 5 6)
(data first (address-of words))
(data scale 10)
(data total 0)
(run)
(expect total 440)
