// Sums 64 numbers as a tree, but with a barrier missing. It gives 2016 on many GPUs all the same.
@group(0) @binding(0) var<storage, read_write> sum: u32;
var<workgroup> part: array<u32, 64>;

@compute @workgroup_size(64)
fn main(@builtin(local_invocation_index) i: u32) {
    part[i] = i;
    workgroupBarrier();
    for (var half = 32u; half > 0u; half /= 2u) {
        if i < half {
            part[i] += part[i + half];
        }
    }
    if i == 0u {
        sum = part[0];
    }
}
