;; A loop, a specialization constant, workgroup memory, a subgroup, an atomic and a narrow type.
(module cooperation
  (spec-constant rounds u32 2)
  (buffer bytes (array u8) :read-only)
  (buffer total u32)
  (workgroup part (array u32 4))

  (kernel add-up? :workgroup 4
    (let i (local-id :x))
    (store part i (u32 (load bytes i)))
    (barrier :memory workgroup)
    (for (round 0 rounds)
      (atomic-add total (shuffle-xor (load part (- 3 i)) 1)))))

(data bytes 1 2 3 250)
(run add-up?)
(expect total 512)
