//! A buffer that lacks `coherent` may give stale values, which are the shader's fault and not the driver's.

use super::stand_in::assembly;
use crate::cli::{Folder, Ran};
use crate::harness::{Suite, tests};

pub fn add(suite: &mut Suite) {
    tests!(suite;
        a_stale_value_is_put_down_to_coherent,
        a_coherent_buffer_has_no_stale_values,
        memory_behind_an_address_may_be_stale_too,
        what_reads_no_other_invocations_store_is_still_judged,
        each_end_of_a_copy_has_its_own_operands,
        an_image_is_coherent_only_if_every_access_is,
    );
    let glsl_tests: [(&str, fn()); 3] = [
        (
            "one_coherent_member_does_not_speak_for_its_block",
            one_coherent_member_does_not_speak_for_its_block,
        ),
        ("each_buffer_reference_has_its_own_coherence", each_buffer_reference_has_its_own_coherence),
        ("a_non_private_access_need_not_be_coherent", a_non_private_access_need_not_be_coherent),
    ];
    for (name, test) in glsl_tests {
        suite.with(("glslang", suite.glslang), format!("false_alarms::coherence::{name}"), move |()| test());
    }
}

/// Each body has one invocation depend on another's store, with the result of a device that misses that store.
const STALE: [(&str, [u32; 2]); 3] = [
    ("(store p i 5) (barrier) (let seen (load p (- 1 i))) (barrier) (store p i (+ seen 1))", [1, 1]),
    ("(store p i 5) (barrier) (store p (- 1 i) 6)", [5, 6]),
    ("(store p i 5) (barrier) (atomic-add p (- 1 i) 1)", [1, 6]),
];

/// Judges a dump of `p` against a shader with this body.
fn check(body: &str, is_coherent: bool, dump: [u32; 2]) -> Ran {
    let text = assembly(&format!(
        "(buffer p (array u32 2)) (kernel main :workgroup 2 (let i (local-index)) {body})"
    ));
    assert!(text.contains("Coherent"), "{text}");
    let lines = text.lines().filter(|line| is_coherent || !line.contains("Coherent"));
    let folder = Folder::new();
    folder.write("kernel.spvasm", Vec::from_iter(lines).join("\n"));
    folder.write("p.bin", dump.map(u32::to_le_bytes).concat());
    folder.sxir("check kernel.spvasm --on cpu --against p.bin")
}

fn a_stale_value_is_put_down_to_coherent() {
    for (body, dump) in STALE {
        check(body, false, dump).says(0, &["undecided", "declare it `coherent`"]);
    }
}

fn a_coherent_buffer_has_no_stale_values() {
    for (body, dump) in STALE {
        check(body, true, dump).says(1, &["mismatch: `p[0]`"]);
    }
}

fn memory_behind_an_address_may_be_stale_too() {
    let text = assembly(
        "(buffer head u64 :read-only)
         (kernel main :workgroup 2
           (let p (deref (array u32 2) (load head)))
           (store p (local-index) 5)
           (barrier)
           (store p (- 1 (local-index)) 6))",
    );
    let folder = Folder::new();
    folder.write(
        "script.sexp",
        "(import \"kernel.spvasm\") (memory p (array u32) 0 0) (data head (address-of p)) (run)",
    );
    folder.write("p.bin", [5, 6].map(u32::to_le_bytes).concat());
    folder.write("kernel.spvasm", &text);
    folder.sxir("check script.sexp --on cpu --against p=p.bin").says(1, &["mismatch: `p[0]`"]);
    folder.write("kernel.spvasm", text.replace("Volatile|", ""));
    folder.sxir("check script.sexp --on cpu --against p=p.bin").says(0, &["declare it `coherent`"]);
}

fn what_reads_no_other_invocations_store_is_still_judged() {
    check("(store p i 5) (barrier) (store p i (+ (load p i) 1))", false, [1, 6])
        .says(1, &["mismatch: `p[0]`"]);
    check("(atomic-add p 0 1) (barrier) (atomic-add p 0 1)", false, [3, 0]).says(1, &["mismatch: `p[0]`"]);
    let one_depends = "(store p i 5) (barrier) (when (= i 0) (store p 0 (load p 1)))";
    check(one_depends, false, [0, 4]).says(1, &["undecided: `p[0]`", "mismatch: `p[1]`"]);
}

const GLSL_MODEL: &str = "";
const VULKAN_MODEL: &str = "#pragma use_vulkan_memory_model";

/// A shader in which each of two invocations stores 5 to `cells`, and then 6 over the other's 5.
fn overwriting_shader(model: &str, declarations: &str, cells: &str, first_statement: &str) -> Folder {
    let folder = Folder::new();
    let shader = format!(
        "#version 460
         #extension GL_KHR_memory_scope_semantics : require
         #extension GL_EXT_buffer_reference : require
         {model}
         layout(local_size_x = 2) in;
         {declarations}
         void main() {{
             uint i = gl_LocalInvocationIndex;
             {first_statement}
             {cells}[i] = 5;
             controlBarrier(gl_ScopeWorkgroup, gl_ScopeWorkgroup, gl_StorageSemanticsBuffer, gl_SemanticsAcquireRelease);
             {cells}[1 - i] = 6;
         }}"
    );
    folder.write("kernel.comp", shader);
    folder
}

/// Judges the dump of a device that has lost one overwrite of `cells`, the first member of this block.
fn check_block(model: &str, qualifier: &str, members: &str) -> Ran {
    let declaration = format!("layout(binding = 0) {qualifier} buffer Block {{ {members} }} p;");
    let folder = overwriting_shader(model, &declaration, "p.cells", "p.flags[i] = 1;");
    folder.write("p.bin", [5, 6, 1, 1].map(u32::to_le_bytes).concat());
    folder.sxir("check kernel.comp --on cpu --against p=p.bin")
}

fn one_coherent_member_does_not_speak_for_its_block() {
    for model in [GLSL_MODEL, VULKAN_MODEL] {
        for qualifier in ["coherent", "volatile"] {
            check_block(model, "", &format!("uint cells[2]; {qualifier} uint flags[2];"))
                .says(0, &["undecided", "declare it `coherent`"]);
        }
        check_block(model, "", "coherent uint cells[2]; coherent uint flags[2];").says(1, &["mismatch: `p"]);
        check_block(model, "coherent", "uint cells[2]; uint flags[2];").says(1, &["mismatch: `p"]);
    }
}

fn a_non_private_access_need_not_be_coherent() {
    check_block(VULKAN_MODEL, "nonprivate", "uint cells[2]; uint flags[2];")
        .says(0, &["undecided", "declare it `coherent`"]);
}

/// As `check_block`, where `cells` is behind a buffer reference and `flags` behind another.
fn check_references(model: &str, cells_members: &str, flags_members: &str) -> Ran {
    let declarations = format!(
        "layout(buffer_reference) buffer Cells {{ {cells_members} }};
         layout(buffer_reference) buffer Flags {{ {flags_members} }};
         layout(binding = 0) readonly buffer Head {{ Cells first; Flags second; }} head;"
    );
    let folder = overwriting_shader(model, &declarations, "head.first.cells", "head.second.flags[i] = 1;");
    folder.write(
        "script.sexp",
        "(import \"kernel.comp\") (memory p (array u32) 0 0 0) (memory q (array u32) 0 0)
         (data head (address-of p) (address-of q)) (run)",
    );
    folder.write("p.bin", [5, 6, 0].map(u32::to_le_bytes).concat());
    folder.sxir("check script.sexp --on cpu --against p=p.bin")
}

fn each_buffer_reference_has_its_own_coherence() {
    let undecided = ["undecided", "declare it `coherent`"];
    for model in [GLSL_MODEL, VULKAN_MODEL] {
        check_references(model, "uint cells[2];", "coherent uint flags[2];").says(0, &undecided);
        check_references(model, "uint cells[2]; coherent uint spare;", "uint flags[2];").says(0, &undecided);
        check_references(model, "coherent uint cells[2];", "uint flags[2];").says(1, &["mismatch: `p[0]`"]);
    }
}

/// Each invocation copies the other's cell to `seen`, with these memory operands.
fn check_copy(operands: &str) -> Ran {
    let text = format!(
        "OpCapability Shader
         OpCapability VulkanMemoryModel
         OpMemoryModel Logical Vulkan
         OpEntryPoint GLCompute %main \"main\" %index %cells %seen
         OpExecutionMode %main LocalSize 2 1 1
         OpName %seen \"seen\"
         OpDecorate %index BuiltIn LocalInvocationIndex
         OpDecorate %array ArrayStride 4
         OpDecorate %block Block
         OpMemberDecorate %block 0 Offset 0
         OpDecorate %cells DescriptorSet 0
         OpDecorate %cells Binding 0
         OpDecorate %seen DescriptorSet 0
         OpDecorate %seen Binding 1
         %void = OpTypeVoid
         %function = OpTypeFunction %void
         %uint = OpTypeInt 32 0
         %zero = OpConstant %uint 0
         %one = OpConstant %uint 1
         %two = OpConstant %uint 2
         %semantics = OpConstant %uint 0x48
         %array = OpTypeArray %uint %two
         %block = OpTypeStruct %array
         %to_block = OpTypePointer StorageBuffer %block
         %to_uint = OpTypePointer StorageBuffer %uint
         %to_input = OpTypePointer Input %uint
         %index = OpVariable %to_input Input
         %cells = OpVariable %to_block StorageBuffer
         %seen = OpVariable %to_block StorageBuffer
         %main = OpFunction %void None %function
         %start = OpLabel
         %i = OpLoad %uint %index
         %other = OpISub %uint %one %i
         %cell = OpAccessChain %to_uint %cells %zero %i
         OpStore %cell %one MakePointerAvailable|NonPrivatePointer %two
         OpControlBarrier %two %two %semantics
         %source = OpAccessChain %to_uint %cells %zero %other
         %target = OpAccessChain %to_uint %seen %zero %i
         OpCopyMemory %target %source {operands}
         OpReturn
         OpFunctionEnd"
    );
    let folder = Folder::new();
    folder.write("kernel.spvasm", text);
    folder.write("seen.bin", [0, 1].map(u32::to_le_bytes).concat());
    folder.sxir("check kernel.spvasm --on cpu --against seen=seen.bin")
}

fn each_end_of_a_copy_has_its_own_operands() {
    check_copy("Aligned 4 MakePointerVisible|NonPrivatePointer %two").says(1, &["mismatch: `seen[0]`"]);
    check_copy("MakePointerAvailable|NonPrivatePointer %two None").says(0, &["undecided: `seen[0]`"]);
}

/// Each invocation writes the image's width to its texel, and then reads the other's with these image operands.
fn check_image_read(operands: &str) -> Ran {
    let text = format!(
        "OpCapability Shader
         OpCapability ImageQuery
         OpCapability VulkanMemoryModel
         OpMemoryModel Logical Vulkan
         OpEntryPoint GLCompute %main \"main\" %index %picture %seen
         OpExecutionMode %main LocalSize 2 1 1
         OpName %picture \"picture\"
         OpName %seen \"seen\"
         OpDecorate %index BuiltIn LocalInvocationIndex
         OpDecorate %array ArrayStride 4
         OpDecorate %block Block
         OpMemberDecorate %block 0 Offset 0
         OpDecorate %picture DescriptorSet 0
         OpDecorate %picture Binding 0
         OpDecorate %seen DescriptorSet 0
         OpDecorate %seen Binding 1
         %void = OpTypeVoid
         %function = OpTypeFunction %void
         %uint = OpTypeInt 32 0
         %uvec2 = OpTypeVector %uint 2
         %uvec4 = OpTypeVector %uint 4
         %zero = OpConstant %uint 0
         %one = OpConstant %uint 1
         %two = OpConstant %uint 2
         %semantics = OpConstant %uint 0x808
         %array = OpTypeArray %uint %two
         %block = OpTypeStruct %array
         %image = OpTypeImage %uint 2D 0 0 0 2 R32ui
         %to_image = OpTypePointer UniformConstant %image
         %to_block = OpTypePointer StorageBuffer %block
         %to_uint = OpTypePointer StorageBuffer %uint
         %to_input = OpTypePointer Input %uint
         %index = OpVariable %to_input Input
         %picture = OpVariable %to_image UniformConstant
         %seen = OpVariable %to_block StorageBuffer
         %main = OpFunction %void None %function
         %start = OpLabel
         %i = OpLoad %uint %index
         %other = OpISub %uint %one %i
         %here = OpCompositeConstruct %uvec2 %i %zero
         %there = OpCompositeConstruct %uvec2 %other %zero
         %handle = OpLoad %image %picture
         %size = OpImageQuerySize %uvec2 %handle
         %written = OpCompositeConstruct %uvec4 %size %size
         OpImageWrite %handle %here %written MakeTexelAvailable|NonPrivateTexel %two
         OpControlBarrier %two %two %semantics
         %texel = OpImageRead %uvec4 %handle %there {operands}
         %red = OpCompositeExtract %uint %texel 0
         %target = OpAccessChain %to_uint %seen %zero %i
         OpStore %target %red
         OpReturn
         OpFunctionEnd"
    );
    let folder = Folder::new();
    folder.write("kernel.spvasm", text);
    folder.write("script.sexp", "(import \"kernel.spvasm\") (texels picture :size (2 1)) (run)");
    folder.write("seen.bin", [0, 2].map(u32::to_le_bytes).concat());
    folder.sxir("check script.sexp --on cpu --against seen=seen.bin")
}

fn an_image_is_coherent_only_if_every_access_is() {
    check_image_read("MakeTexelVisible|NonPrivateTexel %two").says(1, &["mismatch: `seen[0]`"]);
    check_image_read("").says(0, &["undecided: `seen[0]`"]);
}
