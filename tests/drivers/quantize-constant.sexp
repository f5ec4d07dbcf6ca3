;; miscompiled by: SwiftShader
;; A number too small for a normal f16 must be quantized to a zero. Where the number is a constant, SwiftShader keeps a denormal.
(module quantize-constant :floats fast
  (buffer y f32)
  (kernel main :workgroup 1
    (store y (abs (quantize-f16 1e-6)))))

(run main)
(expect y 0.0)
