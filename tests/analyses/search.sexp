;; The loop's counter is the same in all lanes that are still in it, but its result is not.
(module search
  (buffer items (array u32))

  (func search ((wanted u32)) u32
    (loop next ((i (u32 0)))
      (when (= (load items i) wanted) (exit next i))
      (continue next (+ i 1))))

  (kernel main :workgroup 4
    (let first (load items 0))
    (switch first
      (case (0 1) (store items 0 (call search (local-index))))
      (else (call search first)))
    (barrier)))
