#version 450
layout(triangles, invocations = 2) in;
layout(line_strip, max_vertices = 3) out;
layout(location = 0, component = 2) out float along;

void main() {
    for (int i = 0; i < gl_in.length(); i++) {
        gl_Position = gl_in[i].gl_Position;
        gl_Layer = gl_InvocationID;
        along = float(i);
        EmitVertex();
    }
    EndPrimitive();
}
