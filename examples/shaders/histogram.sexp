;; Runs an HLSL shader.
(import "histogram.hlsl")

(data keys (iota 100))
(data counts (zeros 16))
(data key_count 100)
(data shift 4)
(run main :groups 2)
(expect counts (repeat 6 16) 4 (zeros 9))
