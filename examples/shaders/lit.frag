#version 450
// A textured surface under one light, with cut-outs.
layout(binding = 0) uniform sampler2D albedo;
layout(binding = 1) uniform Light { vec3 direction; float ambient; } light;

layout(location = 0) in vec2 uv;
layout(location = 1) in vec3 normal;
layout(location = 0) out vec4 colour;

void main() {
    vec4 surface = texture(albedo, uv);
    if (surface.a < 0.5) discard;
    float diffuse = max(dot(normalize(normal), light.direction), 0.0);
    colour = vec4(surface.rgb * (light.ambient + diffuse), 1.0);
}
