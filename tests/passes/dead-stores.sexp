;; passes: dead-stores
(module dead-stores
  (buffer out (array u32))
  (private unread u32)
  (kernel main :workgroup 1
    (var table (array u32 2))
    (store unread 1)
    (store out 0 2)
    (store table (local-index) 3)
    (store out 0 (load table 0))
    (store table 1 4)))

(data out 0)
(run main)
(expect out 3)
