;; miscompiled by: Mesa 22.3
;; Lavapipe unpacks a literal's upper half as zero.
(expect (unpack-half2x16 0xc0003c00) 1 -2)
