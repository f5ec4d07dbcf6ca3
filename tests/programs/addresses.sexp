;; A list that is linked by device addresses, walked and extended. An address that a kernel stores is the
;; reference's again when it comes back.
;; may lack: bufferDeviceAddress
;; refused by: bounds-zero, bounds-restrict, harden
(module addresses
  (struct Node (next u64) (value u32) (visits u32))
  (push-constant head u64)
  (buffer out (array u32))
  (buffer last u64)

  (kernel main :workgroup 2
    (let sum
      (loop walk ((at (load head)) (sum (u32 0)))
        (let node (deref Node at))
        (atomic-add node :visits 1)
        (let total (+ sum (load node :value)))
        (when (= (load node :next) 0)
          (when (= (local-index) 0) (store last at))
          (exit walk total))
        (continue walk (load node :next) total)))
    (store out
      (local-index)
      (+ sum (load (deref (array u32) (load head)) (+ 2 (* 0 (local-index))))))))

(memory tail (array Node) 0 300 0 0 4000 0)
(memory front Node (address-of (view tail :offset 16)) 20 0)
(data head (address-of front))
(data out 0 0)
(run main)
(expect out 4040 4040)
(expect tail 0 300 0 0 4000 2)
(expect last (address-of (view tail :offset 16)))

(data head (address-of (view tail :offset 24)))
(expect-fault bounds (run main))
(data head 0)
(expect-fault bounds (run main))
