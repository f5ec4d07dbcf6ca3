;; One buffer bound twice, and a runtime array after a header.
(module aliasing
  (struct List (tag u32) (items (array (vec 2 u32))))
  (buffer from (array u32) :aliased)
  (buffer to (array u32) :aliased)
  (buffer list List)

  (kernel main :workgroup 1
    (store to 0 5)
    (store to 1 (+ (load from 0) 1))
    (store list :tag (array-length list :items))
    ;; A pointer past the end of a runtime array is harmless until it is used.
    (let beyond (at list :items 100))
    (when (> (array-length list :items) 100) (store beyond 0))))

(data from 1 2)
(bind to from)
(data list 0 (iota 6))
(run main)
(expect from 5 6)
(expect list :at :tag 3)
