;; passes: lower-words,lower-narrow,fold,dce
;; Neighbouring lanes write bytes of one word.
(module lower-narrow
  (buffer bytes (array i8))
  (push-constant step u16)
  (kernel main :workgroup 4
    (let i (local-index))
    (store bytes i (+ (load bytes i) (i8 (load step))))))

(data bytes 1 -2 127 -128)
(data step 0x101)
(run main)
(expect bytes 2 -1 -128 -127)
