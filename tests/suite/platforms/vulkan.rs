//! The Vulkan worker, against a stand-in driver that disguises lavapipe as other devices.

use std::collections::BTreeSet;

use ash::vk;
use sxir::grammar::target::{Environment, Feature, Format};

use super::stand_in::{INCREMENT, Lavapipe, StandIn};
use crate::harness::{Suite, text_of};
use crate::programs::{miscompiles, on_a_device};

pub fn add(suite: &mut Suite) {
    // The stand-in needs the loader too, which any Vulkan device shows to be here.
    let lavapipe = suite.vulkan.as_ref().and_then(|_| Lavapipe::find(suite.validated.is_some()));
    macro_rules! with_lavapipe {
        ($($test:ident),* $(,)?) => {$(
            let name = concat!("platforms::vulkan::", stringify!($test));
            suite.with(("lavapipe", lavapipe.clone()), name, |lavapipe| $test(&lavapipe));
        )*};
    }
    with_lavapipe!(
        older_versions_have_features_through_extensions,
        programs_run_on_older_versions,
        a_missing_extension_is_refused_by_name,
        a_computed_pick_needs_dynamic_indexing,
        the_subgroup_size_is_pinned_through_the_extension,
        formatless_access_depends_on_the_format,
        atomics_and_comparisons_depend_on_the_format,
        linear_filtering_is_checked_for_each_sampler,
        each_sampler_has_the_border_of_its_textures,
        limits_are_refused_by_name,
        out_of_memory_and_a_busy_gpu_are_no_failures,
        a_late_device_loss_is_a_watchdog,
        an_early_device_loss_is_a_crash,
        contexts_are_limited_on_a_gpu,
        moltenvk_may_warn,
        moltenvk_explains_its_failures,
        the_portability_subset_is_respected,
    );
}

fn older_versions_have_features_through_extensions(lavapipe: &Lavapipe) {
    let newest = StandIn::vulkan(lavapipe).device().info().target.clone();
    for (minor, spirv) in [(1, 4), (2, 5)] {
        let older = StandIn::vulkan(lavapipe).set("MINOR_VERSION", minor).device().info().target.clone();
        assert_eq!(older.format, Format::Spirv(Environment { spirv, vulkan: minor }));
        assert_eq!(older.float_modes, newest.float_modes);
        let mut missing = &newest.features - &older.features;
        // Old lavapipes have these as part of Vulkan 1.3, but do not offer their extension.
        missing
            .retain(|feature| ![Feature::ReadWithoutFormat, Feature::WriteWithoutFormat].contains(feature));
        assert_eq!(missing, BTreeSet::from([Feature::SpecWorkgroupSize]), "on Vulkan 1.{minor}");
    }
}

/// Between them these use narrow numbers, float modes, layouts, addresses, atomics and descriptor arrays.
fn programs_run_on_older_versions(lavapipe: &Lavapipe) {
    for minor in [1, 2] {
        let gpu = StandIn::vulkan(lavapipe).set("MINOR_VERSION", minor);
        let device = gpu.device();
        for name in ["narrow", "layouts", "addresses", "atomics", "descriptor-arrays", "specialized"] {
            let text = text_of(format!("tests/programs/{name}.sexp"));
            if !miscompiles(&device, &text) {
                on_a_device(&text, device.clone(), None);
            }
        }
    }
}

fn a_missing_extension_is_refused_by_name(lavapipe: &Lavapipe) {
    let hidden =
        "VK_KHR_spirv_1_4 VK_KHR_8bit_storage VK_KHR_shader_atomic_int64 VK_KHR_shader_non_semantic_info";
    let old = StandIn::vulkan(lavapipe).set("MINOR_VERSION", 1).set("HIDDEN_EXTENSIONS", hidden);
    old.sxir("devices").says(0, &["Vulkan 1.1", "takes SPIR-V 1.3"]);
    old.run(INCREMENT).says(0, &[]);
    old.run("(buffer n u64) (kernel main :workgroup 1 (atomic-add n 1)) (run)")
        .says(3, &["shaderBufferInt64Atomics"]);
    old.run(
        "(buffer bytes (array u8)) (kernel main :workgroup 1 (store bytes 0 1)) (data bytes 0 0 0) (run)",
    )
    .says(3, &["whole words", "storageBuffer8BitAccess"]);

    let assembly = r#"OpCapability Shader
        OpExtension "SPV_KHR_non_semantic_info"
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %main "main"
        OpExecutionMode %main LocalSize 1 1 1
        %void = OpTypeVoid
        %function = OpTypeFunction %void
        %main = OpFunction %void None %function
        %start = OpLabel
        OpReturn
        OpFunctionEnd"#;
    let amber = format!(
        "#!amber\nSHADER compute shader SPIRV-ASM TARGET_ENV spv1.0\n{assembly}\nEND\n\
         PIPELINE compute pipeline\nATTACH shader\nEND\nRUN pipeline 1 1 1\n"
    );
    old.folder.write("debug.amber", amber);
    old.sxir("check debug.amber --on vulkan").says(0, &["VK_KHR_shader_non_semantic_info"]);
}

fn a_computed_pick_needs_dynamic_indexing(lavapipe: &Lavapipe) {
    let script = "(buffer rows u32 :count 2) (push-constant chosen u32)
                  (kernel main :workgroup 1 (store (pick rows (load chosen) :uniform) 7))
                  (data chosen 1) (run) (expect (pick rows 1) 7)";
    StandIn::vulkan(lavapipe).run(script).says(0, &[]);
    let without = StandIn::vulkan(lavapipe).set("NO_DYNAMIC_INDEXING", 1);
    without.run(script).says(3, &["shaderStorageBufferArrayDynamicIndexing"]);
}

fn the_subgroup_size_is_pinned_through_the_extension(lavapipe: &Lavapipe) {
    let script = "(buffer n u32) (kernel main :workgroup 32 (atomic-max n (subgroup-size))) (run)";
    let size = StandIn::vulkan(lavapipe).device().info().subgroup_size;
    for minor in [1, 2, 3] {
        let gpu = StandIn::vulkan(lavapipe).set("MINOR_VERSION", minor);
        gpu.run(&format!("{script} (expect n {size})")).says(0, &[]);
        assert!(gpu.log().contains(&format!("required subgroup size: {size}\n")), "on Vulkan 1.{minor}");
    }
    let without = StandIn::vulkan(lavapipe)
        .set("MINOR_VERSION", 2)
        .set("HIDDEN_EXTENSIONS", "VK_EXT_subgroup_size_control");
    without.run(script).says(0, &[]);
    assert!(!without.log().contains("required subgroup size"));
}

fn lacking(lavapipe: &Lavapipe, features: vk::FormatFeatureFlags2) -> StandIn {
    StandIn::vulkan(lavapipe).set("HIDDEN_FORMAT_FEATURES", features.as_raw())
}

fn formatless_access_depends_on_the_format(lavapipe: &Lavapipe) {
    let no_reads = lacking(lavapipe, vk::FormatFeatureFlags2::STORAGE_READ_WITHOUT_FORMAT);
    let no_writes = lacking(lavapipe, vk::FormatFeatureFlags2::STORAGE_WRITE_WITHOUT_FORMAT);
    for dim in ["1d", "buffer"] {
        let copy = |from, to| {
            format!(
                "(image from {dim} {from}) (image to {dim} {to})
                 (kernel main :workgroup 1 (image-write to 0 (image-read from 0)))
                 (texels from :size 1 :format rgba32f (1 2 3 4)) (texels to :size 1 :format rgba32f)
                 (run) (expect to (1 2 3 4))"
            )
        };
        no_reads.run(&copy("f32", "rgba32f")).says(3, &["no read without a declared format", "rgba32f"]);
        no_reads.run(&copy("rgba32f", "f32")).says(0, &[]);
        no_writes.run(&copy("rgba32f", "f32")).says(3, &["no write without a declared format", "rgba32f"]);
        no_writes.run(&copy("rgba32f", "rgba32f")).says(0, &[]);
    }
}

fn atomics_and_comparisons_depend_on_the_format(lavapipe: &Lavapipe) {
    let atomic = "(image counts 1d r32ui) (kernel main :workgroup 1 (atomic-add (texel counts 0) 1))
                  (texels counts :size 1) (run)";
    lacking(lavapipe, vk::FormatFeatureFlags2::STORAGE_IMAGE_ATOMIC).run(atomic).says(3, &["no atomics on"]);
    lacking(lavapipe, vk::FormatFeatureFlags2::SAMPLED_IMAGE_DEPTH_COMPARISON)
        .run(&text_of("tests/programs/sampling.sexp"))
        .says(3, &["no depth comparison", "depth32f"]);
}

/// The sampler is picked from an array and passed to a function. Only the one that is used may count.
fn linear_filtering_is_checked_for_each_sampler(lavapipe: &Lavapipe) {
    let script = |index| {
        format!(
            "(texture steps 1d f32) (sampler filters :count 2) (buffer out f32)
             (func look ((filter (sampler))) f32 (extract (sample steps 0.25 :sampler filter :lod 0.0) :x))
             (kernel main :workgroup 1 (store out (call look (pick filters {index}))))
             (texels steps :size 2 :format r32f 3 5)
             (sampling (pick filters 1) :filter linear)
             (run) (expect out 3)"
        )
    };
    let gpu = lacking(lavapipe, vk::FormatFeatureFlags2::SAMPLED_IMAGE_FILTER_LINEAR);
    gpu.run(&script(1)).says(3, &["no linear filter for the format r32f"]);
    gpu.run(&script(0)).says(0, &[]);
}

fn each_sampler_has_the_border_of_its_textures(lavapipe: &Lavapipe) {
    let script = |float_sampler| {
        format!(
            "(texture integers 1d u32) (texture floats 1d f32) (sampler first) (sampler second)
             (buffer integer u32) (buffer float f32)
             (kernel main :workgroup 1
               (store integer (extract (sample integers 2.0 :sampler first :lod 0.0) :x))
               (store float (extract (sample floats 2.0 :sampler {float_sampler} :lod 0.0) :x)))
             (texels integers :size 1 :format r32ui 7) (texels floats :size 1 :format r32f 7)
             (sampling first :wrap clamp-to-border :border opaque-white)
             (sampling second :wrap clamp-to-border :border opaque-white)
             (run) (expect integer 1) (expect float 1)"
        )
    };
    StandIn::vulkan(lavapipe).run(&script("second")).says(0, &[]);
    StandIn::vulkan(lavapipe).run(&script("first")).says(3, &["no border colour"]);
}

fn limits_are_refused_by_name(lavapipe: &Lavapipe) {
    let script = "(texture picture 1d f32 :combined) (buffer out (array f32))
                  (kernel main :workgroup 1 (store out 0 (extract (sample picture 0.5 :lod 0.0) :x)))
                  (texels picture :size 1 :format r32f 7) (data out (zeros 100)) (run)";
    let cases = [
        ("maxMemoryAllocationCount", 5, "5 memory allocations"),
        ("maxMemoryAllocationSize", 400, "400 bytes in one allocation"),
        ("maxPerStageResources", 2, "2 buffers, uniforms and images"),
        ("maxDescriptorSetStorageBuffers", 1, "1 buffers"),
        ("maxDescriptorSetSampledImages", 1, "1 textures"),
        ("maxSamplerAllocationCount", 1, "1 samplers"),
    ];
    for (limit, needed, message) in cases {
        let gpu = StandIn::vulkan(lavapipe).set("LIMIT", limit).set("LIMIT_VALUE", needed - 1);
        gpu.run(script).says(3, &[message]);
    }
    let enough = StandIn::vulkan(lavapipe).set("LIMIT", "maxMemoryAllocationCount").set("LIMIT_VALUE", 5);
    enough.run(script).says(0, &[]);
}

fn failing(lavapipe: &Lavapipe, function: &str, result: vk::Result) -> StandIn {
    StandIn::vulkan(lavapipe).failing(function, result.as_raw())
}

fn out_of_memory_and_a_busy_gpu_are_no_failures(lavapipe: &Lavapipe) {
    for function in ["vkCreateDevice", "vkAllocateMemory", "vkCreateComputePipelines"] {
        let gpu = failing(lavapipe, function, vk::Result::ERROR_OUT_OF_DEVICE_MEMORY);
        gpu.run(INCREMENT).says(3, &["the device is out of memory"]);
    }
    let gpu = failing(lavapipe, "vkCreateDevice", vk::Result::ERROR_INITIALIZATION_FAILED);
    gpu.run(INCREMENT).says(3, &["the device is busy"]);
}

fn a_late_device_loss_is_a_watchdog(lavapipe: &Lavapipe) {
    let gpu = failing(lavapipe, "vkQueueWaitIdle", vk::Result::ERROR_DEVICE_LOST).set("FAIL_AFTER_MS", 500);
    gpu.run(INCREMENT).says(3, &["watchdog reset the GPU", "TdrDelay"]);
}

/// A loss that does not recur was caused by something else on the GPU.
fn an_early_device_loss_is_a_crash(lavapipe: &Lavapipe) {
    let gpu = || failing(lavapipe, "vkCreateComputePipelines", vk::Result::ERROR_DEVICE_LOST);
    gpu().run(INCREMENT).says(1, &["the device crashed (VK_ERROR_DEVICE_LOST)"]);
    gpu().set("FAIL_ONCE", 1).run(INCREMENT).says(0, &[]);
}

fn contexts_are_limited_on_a_gpu(lavapipe: &Lavapipe) {
    assert!(StandIn::vulkan(lavapipe).without_validation().set("DISCRETE", 1).contexts_under_load() <= 4);
}

fn moltenvk_may_warn(lavapipe: &Lavapipe) {
    for mac in [StandIn::moltenvk(lavapipe), StandIn::moltenvk(lavapipe).without_validation()] {
        mac.run(INCREMENT).says(0, &[]);
        assert!(mac.log().contains("sent mvk-warn"), "{}", mac.log());
    }
}

fn moltenvk_explains_its_failures(lavapipe: &Lavapipe) {
    let result = vk::Result::ERROR_INITIALIZATION_FAILED.as_raw();
    let mac = StandIn::moltenvk(lavapipe).failing("vkCreateComputePipelines", result);
    mac.run(INCREMENT).says(1, &["the driver failed", "shader compiler failed"]);
}

fn the_portability_subset_is_respected(lavapipe: &Lavapipe) {
    let script = text_of("tests/programs/sampling.sexp");
    let mac = StandIn::moltenvk(lavapipe);
    mac.run(&script).says(0, &[]);
    assert!(mac.log().contains("robustImageAccess: 0\nmutableComparisonSamplers: 1\n"), "{}", mac.log());
    let older_mac = StandIn::moltenvk(lavapipe).set("NO_COMPARISON_SAMPLERS", 1);
    older_mac.run(&script).says(3, &["mutableComparisonSamplers"]);
}
