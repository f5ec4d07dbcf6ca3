;; fine
(module m
  (buffer scratch f32)
  (func count ((n u32)) u32 n)
  (func power ((x f32) (n u32)) f32
    (loop next ((p 1.0) (n n)) (if (= n 0) p (continue next (* p x) (- n 1)))))
  (func bits ((x f32)) f32 (bitcast f32 (shr (bitcast u32 x) 1)))
  (func lanes ((x f32)) f32 (subgroup-add x))
  (func memory ((x f32)) f32 (store scratch (* x x)) (+ x (load scratch))))

(gradient g power)

(gradient g power :trips 2000000)

(gradient g power :wrt n)

(gradient g powr)

(tangent t count)

(tangent t bits)

(tangent t lanes)

(gradient g memory)

(func again ((x f32)) f32 (let (y slope) (call slope-of x)) slope)
(gradient slope-of again)

(check-gradient power 1)
