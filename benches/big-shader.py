#!/usr/bin/env python3
"""big-shader.py N: prints a GLSL shader of about N SPIR-V instructions, for compile-time benchmarks."""

import random
import sys

INSTRUCTIONS_PER_HELPER = 500


def main(size: int) -> None:
    random.seed(1)
    helpers = max(1, round(size / INSTRUCTIONS_PER_HELPER))

    print("#version 450\nlayout(local_size_x = 64) in;")
    print("layout(std430, binding = 0) readonly buffer In { uint src[]; };")
    print("layout(std430, binding = 1) buffer Out { uint dst[]; };")
    for helper in range(helpers):
        print(f"uint f{helper}(uint a, uint b) {{ uint c = a + b, d = a ^ b;")
        for line in range(50):
            x, y, z, w = random.sample("abcd", 4)
            k, op = random.randrange(1, 255), random.choice("+-^*")
            step = f"{x} = ({x} {op} {y}) + ({z} ^ {k}u);"
            if line % 10 == 3:
                print(f"if ({w} < {z}) {{ {step} }} else {{ {y} += {k}u; }}")
            elif line % 25 == 7:
                print(f"for (uint j = 0u; j < ({w} & 3u); j++) {{ {step} }}")
            elif line % 25 == 11:
                print(f"{x} ^= src[{y} & 63u];")
            else:
                print(step)
        print("return a ^ b ^ c ^ d; }")
    print("void main() { uint i = gl_GlobalInvocationID.x; uint h = src[i];")
    for helper in range(helpers):
        print(f"h = f{helper}(h, i);")
    print("dst[i] = h; }")


if __name__ == "__main__":
    main(int(sys.argv[1]))
