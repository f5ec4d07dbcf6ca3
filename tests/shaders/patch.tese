#version 450
layout(triangles, fractional_odd_spacing, cw, point_mode) in;
layout(location = 0) in float raised[];
layout(location = 1) patch in float mean;

void main() {
    gl_Position = gl_TessCoord.x * gl_in[0].gl_Position + vec4(raised[1] - mean + gl_PrimitiveID);
}
