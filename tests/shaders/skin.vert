#version 460
layout(binding = 0, row_major) uniform Camera { mat4 view; mat3x4 bones[2]; };
layout(location = 0) in vec3 position;
layout(location = 1) in uvec2 joints;
layout(location = 0) out Surface { vec3 normal; flat uint instance; noperspective centroid vec2 uv; } surface;
invariant gl_Position;

void main() {
    vec3 moved = vec4(position, 1.0) * bones[joints.x];
    gl_Position = view * vec4(moved, 1.0);
    gl_PointSize = float(gl_VertexIndex - gl_BaseVertex);
    gl_ClipDistance[0] = moved.y;
    surface.normal = normalize(moved);
    surface.instance = gl_InstanceIndex + gl_DrawID;
    surface.uv = moved.xz;
}
