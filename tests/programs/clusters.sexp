;; may lack: VK_SUBGROUP_FEATURE_CLUSTERED_BIT
(module clusters
  (buffer out (array u32))

  (kernel main :workgroup 8
    (store out (local-index) (subgroup-add (local-index) :cluster 2))))

(data out (zeros 8))
(run main)
(expect out 1 1 5 5 9 9 13 13)
