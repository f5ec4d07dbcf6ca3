;; miscompiled by: Mesa 22.3
;; Each workgroup waits for the one that started before it, so none may share a batch with another.
(module look-back
  (buffer tickets u32)
  (buffer totals (array u32))

  (kernel main :workgroup 1
    (let ticket (atomic-add tickets 1))
    (let before
      (loop wait ()
        (let published (atomic-load totals ticket :order acquire))
        (when (= published 0) (continue wait))
        published))
    (atomic-store totals (+ ticket 1) (+ before ticket) :order release)))

(data totals 1 (zeros 6))
(run main :groups 6)
(expect totals 1 1 2 4 7 11 16)
