//! A stand-in Vulkan driver. It forwards every call to a real driver, and changes some of the answers.
//!
//! It lies below the loader and the layers, so the validation layer holds sxir to the disguise.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `STAND_IN_DRIVER` | The real driver's library |
//! | `STAND_IN_MINOR_VERSION` | The device has only Vulkan 1.*n* |
//! | `STAND_IN_HIDDEN_EXTENSIONS` | The names of extensions that it lacks, separated by spaces |
//! | `STAND_IN_HIDDEN_FORMAT_FEATURES` | The bits of `VkFormatFeatureFlags2` that no format has |
//! | `STAND_IN_LIMIT` | The name of a limit that has the value `STAND_IN_LIMIT_VALUE` |
//! | `STAND_IN_NO_DYNAMIC_INDEXING` | If set, it lacks `shaderStorageBufferArrayDynamicIndexing` |
//! | `STAND_IN_DISCRETE` | If set, it is a discrete GPU |
//! | `STAND_IN_MOLTENVK` | If set, it is a portability driver that sends warnings as MoltenVK does |
//! | `STAND_IN_NO_COMPARISON_SAMPLERS` | If set, that driver lacks `mutableComparisonSamplers` |

use std::ffi::{CStr, c_char, c_void};
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};
use std::{mem, ptr, slice};

use ash::khr::portability_subset;
use ash::vk;
use libloading::Library;

use crate::scenario::{self, is_set, setting};

static REAL_DRIVER: LazyLock<Library> = LazyLock::new(|| {
    let path: PathBuf = setting("DRIVER").expect("STAND_IN_DRIVER is set");
    unsafe { Library::new(path) }.expect("the real driver can be loaded")
});

type Function = unsafe extern "system" fn();

/// The real driver's version of each function that is replaced here.
static REAL_FUNCTIONS: Mutex<Vec<(&str, Function)>> = Mutex::new(Vec::new());

/// The application's debug callback, and the address of its user data.
static MESSENGER: Mutex<(vk::PFN_vkDebugUtilsMessengerCallbackEXT, usize)> = Mutex::new((None, 0));

/// `F` must be the named function's type.
unsafe fn real<F>(name: &str) -> F {
    let functions = REAL_FUNCTIONS.lock().expect("no call has panicked");
    let (_, function) = functions.iter().find(|(known, _)| *known == name).expect("it has been looked up");
    unsafe { mem::transmute_copy(function) }
}

#[unsafe(no_mangle)]
unsafe extern "system" fn vk_icdNegotiateLoaderICDInterfaceVersion(version: *mut u32) -> vk::Result {
    type Negotiate = unsafe extern "system" fn(*mut u32) -> vk::Result;
    unsafe {
        let negotiate = REAL_DRIVER.get::<Negotiate>(b"vk_icdNegotiateLoaderICDInterfaceVersion");
        *version = (*version).min(5);
        negotiate.expect("the real driver negotiates")(version)
    }
}

#[unsafe(no_mangle)]
unsafe extern "system" fn vk_icdGetInstanceProcAddr(
    instance: vk::Instance,
    name: *const c_char,
) -> Option<Function> {
    unsafe {
        let look_up = REAL_DRIVER.get::<vk::PFN_vkGetInstanceProcAddr>(b"vk_icdGetInstanceProcAddr");
        let function = look_up.expect("the real driver has an entry point")(instance, name)?;
        Some(intercept(CStr::from_ptr(name), function))
    }
}

/// The loader asks this about functions that are newer than it is.
#[unsafe(no_mangle)]
unsafe extern "system" fn vk_icdGetPhysicalDeviceProcAddr(
    instance: vk::Instance,
    name: *const c_char,
) -> Option<Function> {
    unsafe {
        let look_up = REAL_DRIVER.get::<vk::PFN_vkGetInstanceProcAddr>(b"vk_icdGetPhysicalDeviceProcAddr");
        let function = look_up.ok()?(instance, name)?;
        Some(intercept(CStr::from_ptr(name), function))
    }
}

unsafe extern "system" fn get_device_proc_addr(device: vk::Device, name: *const c_char) -> Option<Function> {
    unsafe {
        let function = real::<vk::PFN_vkGetDeviceProcAddr>("vkGetDeviceProcAddr")(device, name)?;
        let name = CStr::from_ptr(name);
        // Before Vulkan 1.2, this function has only its extension's name.
        if name == c"vkGetBufferDeviceAddress" && setting::<u32>("MINOR_VERSION") == Some(1) {
            return None;
        }
        Some(intercept(name, function))
    }
}

/// Returns the replacement for a function of the real driver, or that function if there is none.
fn intercept(name: &CStr, function: Function) -> Function {
    let replacements = [
        ("vkGetDeviceProcAddr", get_device_proc_addr as *const ()),
        ("vkGetPhysicalDeviceProperties", get_properties as _),
        ("vkGetPhysicalDeviceProperties2", get_properties2 as _),
        ("vkGetPhysicalDeviceFeatures", get_features as _),
        ("vkGetPhysicalDeviceFeatures2", get_features2 as _),
        ("vkGetPhysicalDeviceFormatProperties", get_format_properties as _),
        ("vkGetPhysicalDeviceFormatProperties2", get_format_properties2 as _),
        ("vkEnumerateDeviceExtensionProperties", enumerate_extensions as _),
        ("vkCreateDebugUtilsMessengerEXT", create_messenger as _),
        ("vkCreateDevice", create_device as _),
        ("vkAllocateMemory", allocate_memory as _),
        ("vkCreateComputePipelines", create_pipelines as _),
        ("vkQueueWaitIdle", queue_wait_idle as _),
    ];
    for (known, replacement) in replacements {
        if known.as_bytes() == name.to_bytes() {
            REAL_FUNCTIONS.lock().expect("no call has panicked").push((known, function));
            return unsafe { mem::transmute::<*const (), Function>(replacement) };
        }
    }
    function
}

/// The structure of type `T` in a `pNext` chain.
unsafe fn find<'a, T: vk::TaggedStructure>(chain: *const c_void) -> Option<&'a mut T> {
    let mut link = chain.cast::<vk::BaseOutStructure>().cast_mut();
    while let Some(structure) = unsafe { link.as_ref() } {
        if structure.s_type == T::STRUCTURE_TYPE {
            return unsafe { link.cast::<T>().as_mut() };
        }
        link = structure.p_next;
    }
    None
}

fn disguise(properties: &mut vk::PhysicalDeviceProperties) {
    if let Some(minor) = setting("MINOR_VERSION") {
        properties.api_version = vk::make_api_version(0, 1, minor, 0);
    }
    if is_set("DISCRETE") {
        properties.device_type = vk::PhysicalDeviceType::DISCRETE_GPU;
    }
    let limits = &mut properties.limits;
    let limit = match setting::<String>("LIMIT").as_deref() {
        Some("maxMemoryAllocationCount") => &mut limits.max_memory_allocation_count,
        Some("maxSamplerAllocationCount") => &mut limits.max_sampler_allocation_count,
        Some("maxPerStageResources") => &mut limits.max_per_stage_resources,
        Some("maxDescriptorSetStorageBuffers") => &mut limits.max_descriptor_set_storage_buffers,
        Some("maxDescriptorSetSampledImages") => &mut limits.max_descriptor_set_sampled_images,
        _ => return,
    };
    *limit = setting("LIMIT_VALUE").expect("STAND_IN_LIMIT_VALUE is set");
}

unsafe extern "system" fn get_properties(
    device: vk::PhysicalDevice,
    properties: *mut vk::PhysicalDeviceProperties,
) {
    unsafe {
        real::<vk::PFN_vkGetPhysicalDeviceProperties>("vkGetPhysicalDeviceProperties")(device, properties);
        disguise(&mut *properties);
    }
}

unsafe extern "system" fn get_properties2(
    device: vk::PhysicalDevice,
    properties: *mut vk::PhysicalDeviceProperties2,
) {
    unsafe {
        real::<vk::PFN_vkGetPhysicalDeviceProperties2>("vkGetPhysicalDeviceProperties2")(device, properties);
        disguise(&mut (*properties).properties);
        if setting::<String>("LIMIT").is_some_and(|limit| limit == "maxMemoryAllocationSize")
            && let Some(maintenance) = find::<vk::PhysicalDeviceMaintenance3Properties>((*properties).p_next)
        {
            maintenance.max_memory_allocation_size = setting("LIMIT_VALUE").expect("the limit has a value");
        }
    }
}

/// Aborts if a chain has a structure of features that is newer than the device.
unsafe fn check_version(chain: *const c_void) {
    let minor = setting("MINOR_VERSION").unwrap_or(3);
    let has_1_2 = unsafe { find::<vk::PhysicalDeviceVulkan12Features>(chain) }.is_some();
    let has_1_3 = unsafe { find::<vk::PhysicalDeviceVulkan13Features>(chain) }.is_some();
    assert!(minor >= 2 || !has_1_2, "this device does not know the features of Vulkan 1.2");
    assert!(minor >= 3 || !has_1_3, "this device does not know the features of Vulkan 1.3");
}

unsafe extern "system" fn get_features(
    device: vk::PhysicalDevice,
    features: *mut vk::PhysicalDeviceFeatures,
) {
    unsafe {
        real::<vk::PFN_vkGetPhysicalDeviceFeatures>("vkGetPhysicalDeviceFeatures")(device, features);
        if is_set("NO_DYNAMIC_INDEXING") {
            (*features).shader_storage_buffer_array_dynamic_indexing = vk::FALSE;
        }
    }
}

unsafe extern "system" fn get_features2(
    device: vk::PhysicalDevice,
    features: *mut vk::PhysicalDeviceFeatures2,
) {
    unsafe {
        real::<vk::PFN_vkGetPhysicalDeviceFeatures2>("vkGetPhysicalDeviceFeatures2")(device, features);
        if let Some(subset) = find::<vk::PhysicalDevicePortabilitySubsetFeaturesKHR>((*features).p_next) {
            subset.mutable_comparison_samplers = (!is_set("NO_COMPARISON_SAMPLERS")).into();
        }
    }
}

fn hidden_format_features() -> vk::FormatFeatureFlags2 {
    vk::FormatFeatureFlags2::from_raw(setting("HIDDEN_FORMAT_FEATURES").unwrap_or(0))
}

fn hide_format_features(properties: &mut vk::FormatProperties) {
    let kept = !vk::FormatFeatureFlags::from_raw(hidden_format_features().as_raw() as u32);
    properties.optimal_tiling_features &= kept;
    properties.buffer_features &= kept;
}

unsafe extern "system" fn get_format_properties(
    device: vk::PhysicalDevice,
    format: vk::Format,
    properties: *mut vk::FormatProperties,
) {
    unsafe {
        let get = real::<vk::PFN_vkGetPhysicalDeviceFormatProperties>("vkGetPhysicalDeviceFormatProperties");
        get(device, format, properties);
        hide_format_features(&mut *properties);
    }
}

unsafe extern "system" fn get_format_properties2(
    device: vk::PhysicalDevice,
    format: vk::Format,
    properties: *mut vk::FormatProperties2,
) {
    unsafe {
        let get =
            real::<vk::PFN_vkGetPhysicalDeviceFormatProperties2>("vkGetPhysicalDeviceFormatProperties2");
        get(device, format, properties);
        hide_format_features(&mut (*properties).format_properties);
        if let Some(wide) = find::<vk::FormatProperties3>((*properties).p_next) {
            wide.optimal_tiling_features &= !hidden_format_features();
            wide.buffer_features &= !hidden_format_features();
        }
    }
}

unsafe extern "system" fn enumerate_extensions(
    device: vk::PhysicalDevice,
    layer: *const c_char,
    count: *mut u32,
    output: *mut vk::ExtensionProperties,
) -> vk::Result {
    let mut extensions = vec![vk::ExtensionProperties::default(); 1000];
    let mut real_count = extensions.len() as u32;
    unsafe {
        let enumerate =
            real::<vk::PFN_vkEnumerateDeviceExtensionProperties>("vkEnumerateDeviceExtensionProperties");
        enumerate(device, layer, &mut real_count, extensions.as_mut_ptr()).result().expect("they all fit");
    }
    extensions.truncate(real_count as usize);

    let hidden: String = setting("HIDDEN_EXTENSIONS").unwrap_or_default();
    extensions.retain(|extension| {
        let name = extension.extension_name_as_c_str().expect("a name ends in a NUL");
        !hidden.split(' ').any(|hidden| hidden.as_bytes() == name.to_bytes())
    });
    if is_set("MOLTENVK") {
        let subset = vk::ExtensionProperties::default().spec_version(1);
        extensions.push(subset.extension_name(portability_subset::NAME).expect("the name fits"));
    }
    unsafe {
        if !output.is_null() {
            assert!(*count as usize >= extensions.len(), "there is room for every extension");
            output.copy_from(extensions.as_ptr(), extensions.len());
        }
        *count = extensions.len() as u32;
    }
    vk::Result::SUCCESS
}

unsafe extern "system" fn create_messenger(
    instance: vk::Instance,
    info: *const vk::DebugUtilsMessengerCreateInfoEXT,
    allocator: *const vk::AllocationCallbacks,
    messenger: *mut vk::DebugUtilsMessengerEXT,
) -> vk::Result {
    unsafe {
        let callback = ((*info).pfn_user_callback, (*info).p_user_data.expose_provenance());
        *MESSENGER.lock().expect("no call has panicked") = callback;
        let create = real::<vk::PFN_vkCreateDebugUtilsMessengerEXT>("vkCreateDebugUtilsMessengerEXT");
        create(instance, info, allocator, messenger)
    }
}

/// MoltenVK gives its own messages the validation type, its log level as their name, and the number 0.
fn send_as_moltenvk(severity: vk::DebugUtilsMessageSeverityFlagsEXT, level: &CStr, message: &CStr) {
    let (Some(callback), user_data) = *MESSENGER.lock().expect("no call has panicked") else { return };
    let data = vk::DebugUtilsMessengerCallbackDataEXT::default().message_id_name(level).message(message);
    let kind = vk::DebugUtilsMessageTypeFlagsEXT::VALIDATION;
    unsafe { callback(severity, kind, &data, ptr::with_exposed_provenance_mut(user_data)) };
    scenario::log(&format!("sent {}", level.to_string_lossy()));
}

unsafe extern "system" fn create_device(
    physical_device: vk::PhysicalDevice,
    info: *const vk::DeviceCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    device: *mut vk::Device,
) -> vk::Result {
    if let Some(code) = scenario::planned_failure("vkCreateDevice") {
        return vk::Result::from_raw(code);
    }
    scenario::log_open_context();
    unsafe {
        let mut info = *info;
        check_version(info.p_next);
        let mut extensions = Vec::new();
        if info.enabled_extension_count > 0 {
            extensions.extend(slice::from_raw_parts(
                info.pp_enabled_extension_names,
                info.enabled_extension_count as _,
            ));
        }
        if is_set("MOLTENVK") {
            extensions.retain(|&name| CStr::from_ptr(name) != portability_subset::NAME);
            assert!(extensions.len() < info.enabled_extension_count as usize, "the subset must be enabled");
            log_portability_features(info.p_next);
        }
        info = info.enabled_extension_names(&extensions);
        real::<vk::PFN_vkCreateDevice>("vkCreateDevice")(physical_device, &info, allocator, device)
    }
}

unsafe fn log_portability_features(chain: *const c_void) {
    if let Some(features) = unsafe { find::<vk::PhysicalDeviceVulkan13Features>(chain) } {
        scenario::log(&format!("robustImageAccess: {}", features.robust_image_access));
    }
    if let Some(subset) = unsafe { find::<vk::PhysicalDevicePortabilitySubsetFeaturesKHR>(chain) } {
        scenario::log(&format!("mutableComparisonSamplers: {}", subset.mutable_comparison_samplers));
    }
}

unsafe extern "system" fn allocate_memory(
    device: vk::Device,
    info: *const vk::MemoryAllocateInfo,
    allocator: *const vk::AllocationCallbacks,
    memory: *mut vk::DeviceMemory,
) -> vk::Result {
    if let Some(code) = scenario::planned_failure("vkAllocateMemory") {
        return vk::Result::from_raw(code);
    }
    unsafe { real::<vk::PFN_vkAllocateMemory>("vkAllocateMemory")(device, info, allocator, memory) }
}

unsafe extern "system" fn create_pipelines(
    device: vk::Device,
    cache: vk::PipelineCache,
    count: u32,
    infos: *const vk::ComputePipelineCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    pipelines: *mut vk::Pipeline,
) -> vk::Result {
    use vk::DebugUtilsMessageSeverityFlagsEXT as Severity;

    let failure = scenario::planned_failure("vkCreateComputePipelines");
    if is_set("MOLTENVK") {
        send_as_moltenvk(Severity::WARNING, c"mvk-warn", c"the stand-in's harmless warning");
        if failure.is_some() {
            send_as_moltenvk(Severity::ERROR, c"mvk-error", c"the stand-in's shader compiler failed");
        }
    }
    unsafe {
        if let Some(code) = failure {
            pipelines.write(vk::Pipeline::null());
            return vk::Result::from_raw(code);
        }
        let stage = (*infos).stage;
        if let Some(pinned) = find::<vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo>(stage.p_next) {
            scenario::log(&format!("required subgroup size: {}", pinned.required_subgroup_size));
        }
        let create = real::<vk::PFN_vkCreateComputePipelines>("vkCreateComputePipelines");
        create(device, cache, count, infos, allocator, pipelines)
    }
}

unsafe extern "system" fn queue_wait_idle(queue: vk::Queue) -> vk::Result {
    // The real work has to end first, since sxir goes on to destroy what it uses.
    let result = unsafe { real::<vk::PFN_vkQueueWaitIdle>("vkQueueWaitIdle")(queue) };
    scenario::planned_failure("vkQueueWaitIdle").map_or(result, vk::Result::from_raw)
}
