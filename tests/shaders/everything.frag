#version 450
#extension GL_EXT_demote_to_helper_invocation : require
#extension GL_EXT_terminate_invocation : require
layout(binding = 0) uniform sampler2DArrayShadow shadows;
layout(binding = 1) uniform textureCube sky;
layout(binding = 2) uniform sampler smoothly;
layout(binding = 3) uniform sampler2DMS resolved;
layout(binding = 4, input_attachment_index = 1) uniform subpassInput below;
layout(location = 0) sample in vec3 ray;
layout(location = 1) in vec2 uv;
layout(location = 0, index = 1) out vec4 colour;
layout(depth_greater) out float gl_FragDepth;

void main() {
    if (!gl_FrontFacing) discard;
    if (ray.z < 0.0) terminateInvocation;
    if (gl_FragCoord.x > 100.0) demote;
    colour = texture(samplerCube(sky, smoothly), ray, 0.5) + subpassLoad(below);
    colour.xy += dFdx(uv) + dFdy(uv) + fwidth(uv) + textureQueryLod(shadows, uv);
    colour.zw += dFdxFine(uv) + dFdyFine(uv) + fwidthFine(uv);
    colour.xy += dFdxCoarse(uv) + dFdyCoarse(uv) + fwidthCoarse(uv);
    colour.yz += interpolateAtCentroid(uv) + interpolateAtSample(uv, 1) + interpolateAtOffset(uv, gl_SamplePosition);
    colour += texelFetch(resolved, ivec2(uv), textureSamples(resolved) - gl_SampleID);
    colour += textureGatherOffset(shadows, ray, 0.5, ivec2(1, -1)) * texture(shadows, vec4(ray, 0.25));
    gl_FragDepth = helperInvocationEXT() ? 0.0 : colour.x;
}
