;; passes: lower-privates,dce
(module lower-privates
  (buffer out u32)
  (private state (array u32 2) 1 2)

  (func next () u32
    (store state 0 (+ (load state 0) (load state 1)))
    (load state 0))

  (kernel main :workgroup 1
    (store out (* (call next) (call next)))))

(run main)
(expect out 15)
