#version 450
layout(vertices = 3) out;
layout(location = 0) in float heights[];
layout(location = 0) out float raised[];
layout(location = 1) patch out float mean;

void main() {
    gl_out[gl_InvocationID].gl_Position = gl_in[gl_InvocationID].gl_Position;
    raised[gl_InvocationID] = heights[gl_InvocationID] + 1.0;
    barrier();
    if (gl_InvocationID == 0) {
        mean = (raised[0] + raised[1] + raised[2]) / float(gl_PatchVerticesIn);
        gl_TessLevelInner[0] = mean;
        gl_TessLevelOuter = float[](1.0, 2.0, 3.0, 4.0);
    }
}
