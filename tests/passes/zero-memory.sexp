;; passes: zero-workgroup,zero-variables
(module zero-memory
  (buffer out (array u32))
  (workgroup tile (array u32 2))
  (private seen u32)
  (kernel main :workgroup 2
    (var own u32)
    (store out (local-index) (+ (load tile (local-index)) (load seen) (load own) (undef u32) 1))))

(data out 9 9)
(expect-fault uninit (run main))
(set :passes (zero-workgroup zero-variables))
(run main)
(expect out 1 1)
