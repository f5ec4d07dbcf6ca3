(import "guarantees.wgsl" :entry defined :define "bias=5")

(data given 7 0 -2147483648 33)
(data out (zeros 8))
(run)
(expect out 7 0 -2147483648 2 33 5 -2147483648 -3)
