;; miscompiled by: SwiftShader
;; Conversions, bitcasts and packing.
(func of-float ((x f32)) (values i32 u8 f64 bool)
  (values (i32 x) (u8 (abs x)) (f64 x) (bool x)))

(expect (call of-float -2.75) -2 2 -2.75 true)
(expect (values (convert u8 300) (convert i64 -1) (convert u64 (i8 -1))) 44 -1 0xffffffffffffffff)
(expect (values (convert f32 16777217) (convert f32 (u32 0xffffffff))) 16777216 4294967296)
(expect (values (convert i32 true) (convert f32 (vector 1 -2))) 1 (1.0 -2.0))
(expect (convert f16 1.0009765625) 1.001)

(expect (bitcast u32 1.0) 0x3f800000)
(expect (bitcast (vec 4 u8) (u32 0x04030201)) 1 2 3 4)
(expect (bitcast f64 (vector (u32 0) 0x3ff00000)) 1.0)
(expect (quantize-f16 (vector 1.5 1e-6 1e6)) 1.5 0.0 inf)

(expect (pack-unorm4x8 (vector 0.0 1.0 0.2 2.0)) 0xff33ff00)
(expect (pack-snorm4x8 (vector 0.0 1.0 -1.0 -3.0)) 0x81817f00)
(expect (pack-unorm2x16 (vector 1.0 0.2)) 0x3333ffff)
(expect (pack-snorm2x16 (vector -1.0 1.0)) 0x7fff8001)
(expect (pack-half2x16 (vector 1.0 -2.0)) 0xc0003c00)
(expect (unpack-unorm4x8 0xff33ff00) 0 1 0.2 1 :ulps 3)
(expect (unpack-snorm4x8 0x80817f00) 0 1 -1 -1 :ulps 3)
(expect (unpack-unorm2x16 0x3333ffff) 1 0.2 :ulps 3)
(expect (unpack-snorm2x16 0x7fff8000) -1 1 :ulps 3)
(buffer halves u32)
(data halves 0xc0003c00)
(expect (unpack-half2x16 (load halves)) 1 -2)
