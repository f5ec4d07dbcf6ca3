;; passes: dce
;; unchanged: an atomic has an effect, an exit skips one, and a loop may never end.
(module dce-effects
  (buffer out (array u32))

  (kernel main :workgroup 2
    (block skip
      (when (= (local-index) 0) (exit skip))
      (atomic-add out 0 5))
    (loop spin ()
      (when (= (load out 1) 9) (continue spin)))))

(data out 0 0)
(run main)
(expect out 5 0)
