;; miscompiled by: Mesa 22.3
;; Lavapipe loses a value that is loaded in a loop and leaves it by a conditional exit.
(module load-leaves-loop
  (buffer result f32)
  (buffer x f32)
  (buffer done u32)
  (kernel main :workgroup 1
    (let last
      (loop again ()
        (let is-done (!= (load done) 0))
        (let value (load x))
        (when is-done (exit again value))
        (continue again)))
    (store result last)))

(data x -4.5)
(data done 1)
(run)
(expect result -4.5)
