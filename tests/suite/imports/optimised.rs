//! Whatever SPIRV-Tools' optimiser makes of a valid module can be imported, and a failure to import blames the right party.

use spirv_tools::TargetEnv;
use spirv_tools::opt::Optimizer;
use sxir::grammar::{Diagnostic, Severity, Sources};
use sxir::import::{self, Language, Options};

use super::control_flow;
use crate::cli::Folder;
use crate::harness::{Suite, tests};

pub fn add(suite: &mut Suite) {
    let seeds = std::env::var("SXIR_SEEDS").map_or(8, |count| count.parse().expect("it is a number"));
    for seed in 0..seeds {
        let name = format!("imports::optimised::seed-{seed}");
        suite.with(("glslang", suite.glslang), name, move |()| an_optimised_shader_computes_the_same(seed));
    }
    tests!(suite; a_module_that_vulkan_forbids_is_the_users_error, a_valid_module_beyond_a_limit_is_unsupported);
}

fn an_optimised_shader_computes_the_same(seed: u64) {
    let folder = Folder::new();
    let shader = control_flow::shader(seed);
    folder.write("k.comp", &shader);
    let words = crate::shaders::imported(&folder.path("k.comp")).original.words.clone();

    let mut optimiser = spirv_tools::opt::create(Some(TargetEnv::Universal_1_6));
    optimiser.register_performance_passes();
    let optimised = optimiser.optimize(&words, &mut |_| {}, None).expect("it can be optimised");

    let [plain, optimised] = [&words[..], optimised.as_words()].map(|words| {
        folder.write("k.spv", Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes())));
        let ran = folder.sxir("run k.spv --data z=3,1,4,1,5,9,2,6");
        ran.says(0, &["8 elements"]);
        ran.out
    });
    assert_eq!(optimised, plain, "{shader}");
}

/// The error for a kernel with these execution modes and decorations, which stores to a struct of two words.
fn refusal(annotations: &str) -> Diagnostic {
    let assembly = format!(
        "OpCapability Shader
         OpMemoryModel Logical GLSL450
         OpEntryPoint GLCompute %main \"main\"
         {annotations}
         OpDecorate %Pair BufferBlock
         OpMemberDecorate %Pair 0 Offset 0
         OpDecorate %pair DescriptorSet 0
         OpDecorate %pair Binding 0
         %void = OpTypeVoid
         %signature = OpTypeFunction %void
         %uint = OpTypeInt 32 0
         %Pair = OpTypeStruct %uint %uint
         %zeros = OpConstantNull %Pair
         %pointer = OpTypePointer Uniform %Pair
         %pair = OpVariable %pointer Uniform
         %main = OpFunction %void None %signature
         %entry = OpLabel
         OpStore %pair %zeros
         OpReturn
         OpFunctionEnd"
    );
    let mut sources = Sources::default();
    let imported = import::file(
        "k.spvasm".as_ref(),
        assembly.into(),
        Language::Assembly,
        &Options::default(),
        &mut sources,
    );
    imported.err().expect("the module is refused").remove(0)
}

fn a_module_that_vulkan_forbids_is_the_users_error() {
    let error = refusal("OpExecutionMode %main LocalSize 1 1 1\nOpMemberDecorate %Pair 1 Offset 0");
    assert_eq!(error.severity, Severity::Error);
    assert!(
        error.message.contains("overlaps") && error.notes[0].contains("not valid for Vulkan"),
        "{error:?}"
    );
}

fn a_valid_module_beyond_a_limit_is_unsupported() {
    let error = refusal("OpExecutionMode %main LocalSize 2048 1 1\nOpMemberDecorate %Pair 1 Offset 4");
    assert_eq!(error.severity, Severity::Unsupported);
    assert!(error.message.contains("2048 invocations"), "{error:?}");
}
