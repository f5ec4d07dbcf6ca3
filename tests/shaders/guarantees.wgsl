override bias: i32 = 0;
@group(0) @binding(0) var<storage, read> given: array<i32, 4>;
@group(0) @binding(1) var<storage, read_write> out: array<i32>;
var<workgroup> fresh: array<i32, 2>;

// None of this is undefined in WGSL.
@compute @workgroup_size(1)
fn defined() {
    var unset: i32;
    out[0] = given[0] / given[1];
    out[1] = given[0] % given[1];
    out[2] = given[2] / -1;
    out[3] = 1 << u32(given[3]);
    out[4] = given[given[3] % 5];
    out[5] = fresh[1] + unset + bias;
    out[6] = i32(f32(given[2]) * 4.0);
    out[7] = -given[0] % 4;
}

@compute @workgroup_size(1)
fn other() { out[0] = 1; }
