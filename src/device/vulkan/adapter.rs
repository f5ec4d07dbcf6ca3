//! What a physical device can do, as a [`Target`], and opening it with all of that enabled.

use std::ffi::{CStr, FromBytesUntilNulError};

use ash::{Device, Instance, ext, khr, vk};
use sxir_grammar::target::{Environment, Feature, FloatModes, Format, Target};

use super::extensions::Extensions;
use super::features::Features;
use crate::device::driver::{Listed, MAX_WORKERS_PER_GPU};
use crate::device::error::JobError;
use crate::device::{Info, Job};

pub(super) struct Adapter {
    pub handle: vk::PhysicalDevice,
    pub info: Info,
    pub queue_family: u32,
    pub properties: Properties,
    pub features: Features,
    pub has_validation_layer: bool,
}

/// The property structures that matter here. Those that the device does not know stay zero.
#[derive(Default)]
pub(super) struct Properties {
    pub core: vk::PhysicalDeviceProperties,
    pub maintenance3: vk::PhysicalDeviceMaintenance3Properties<'static>,
    pub maintenance4: vk::PhysicalDeviceMaintenance4Properties<'static>,
    subgroups: vk::PhysicalDeviceSubgroupProperties<'static>,
    size_control: vk::PhysicalDeviceSubgroupSizeControlProperties<'static>,
    float_controls: vk::PhysicalDeviceFloatControlsProperties<'static>,
    driver: vk::PhysicalDeviceDriverProperties<'static>,
}

impl Adapter {
    /// Returns nothing for a device that cannot compute.
    pub fn of(instance: &Instance, instance_version: u32, handle: vk::PhysicalDevice) -> Option<Self> {
        // SAFETY: the handle is the instance's.
        let families = unsafe { instance.get_physical_device_queue_family_properties(handle) };
        let queue_family =
            families.iter().position(|family| family.queue_flags.contains(vk::QueueFlags::COMPUTE))? as u32;

        // SAFETY: the handle is the instance's, and `extensions` has only what the device offers.
        unsafe {
            let core = instance.get_physical_device_properties(handle);
            let minor_version = vk::api_version_minor(core.api_version.min(instance_version));
            let offered = instance.enumerate_device_extension_properties(handle).ok()?;
            let layers = instance.enumerate_device_layer_properties(handle).unwrap_or_default();
            let layer =
                layers.iter().find(|layer| layer.layer_name_as_c_str() == Ok(super::VALIDATION_LAYER));
            let extensions =
                Extensions::choose(minor_version, &offered, layer.map(|layer| layer.spec_version));

            let properties = Properties::query(instance, handle, core, &extensions);
            let features = Features::query(instance, handle, extensions);
            let info = describe(&properties, &features);
            Some(Self {
                handle,
                info,
                queue_family,
                properties,
                features,
                has_validation_layer: layer.is_some(),
            })
        }
    }

    /// Where the device comes in the list. Real GPUs come first.
    pub fn rank(&self) -> u8 {
        match self.properties.core.device_type {
            vk::PhysicalDeviceType::DISCRETE_GPU => 0,
            vk::PhysicalDeviceType::INTEGRATED_GPU => 1,
            vk::PhysicalDeviceType::CPU => 3,
            _ => 2,
        }
    }

    pub fn listed(&self) -> Listed {
        let is_cpu = self.properties.core.device_type == vk::PhysicalDeviceType::CPU;
        let max_workers = if is_cpu { usize::MAX } else { MAX_WORKERS_PER_GPU };
        Listed { info: self.info.clone(), max_workers, problem: None }
    }

    /// The subgroup size to insist on for a job. Left to itself, a driver may run narrower than it reports.
    pub fn pinned_subgroup_size(&self, job: &Job) -> Option<u32> {
        let control = &self.properties.size_control;
        let size = job.subgroup_size.unwrap_or(self.info.subgroup_size);
        let can_pin = self.features.v13.subgroup_size_control == vk::TRUE
            && control.required_subgroup_size_stages.contains(vk::ShaderStageFlags::COMPUTE)
            && (control.min_subgroup_size..=control.max_subgroup_size).contains(&size)
            && job.workgroup_invocations().div_ceil(size) <= control.max_compute_workgroup_subgroups;
        (job.uses_subgroups && can_pin).then_some(size)
    }

    pub fn open(&self, instance: &Instance) -> Result<Device, JobError> {
        let mut features = self.features.to_enable();
        let core = features.core;
        let mut chain = features.chain();
        let extensions = &self.features.extensions;
        let names = Vec::from_iter(extensions.enabled.iter().map(|name| name.as_ptr()));
        let queues = [vk::DeviceQueueCreateInfo::default()
            .queue_family_index(self.queue_family)
            .queue_priorities(&[1.0])];
        let info =
            vk::DeviceCreateInfo::default().queue_create_infos(&queues).enabled_extension_names(&names);
        let info = if extensions.minor_version >= 1 {
            info.push_next(&mut chain)
        } else {
            info.enabled_features(&core)
        };
        // SAFETY: only what the device offered is enabled, and every structure outlives the call.
        let opened = unsafe { instance.create_device(self.handle, &info, None) };
        opened.map_err(|result| match result {
            // Drivers give these when they have no context to spare, or are still recovering from a reset.
            vk::Result::ERROR_INITIALIZATION_FAILED
            | vk::Result::ERROR_TOO_MANY_OBJECTS
            | vk::Result::ERROR_NOT_PERMITTED_KHR
            | vk::Result::ERROR_DEVICE_LOST => JobError::Busy(format!("VK_{result:?}")),
            other => other.into(),
        })
    }
}

impl Properties {
    /// # Safety
    ///
    /// `handle` is one of the instance's devices, and has the version and the extensions that are given.
    unsafe fn query(
        instance: &Instance,
        handle: vk::PhysicalDevice,
        core: vk::PhysicalDeviceProperties,
        extensions: &Extensions,
    ) -> Self {
        let mut properties = Self { core, ..Self::default() };
        if extensions.minor_version == 0 {
            return properties;
        }
        let mut chain = vk::PhysicalDeviceProperties2::default()
            .push_next(&mut properties.subgroups)
            .push_next(&mut properties.maintenance3);
        if extensions.minor_version >= 3 {
            chain = chain.push_next(&mut properties.maintenance4);
        }
        if extensions.provides(ext::subgroup_size_control::NAME) {
            chain = chain.push_next(&mut properties.size_control);
        }
        if extensions.provides(khr::shader_float_controls::NAME) {
            chain = chain.push_next(&mut properties.float_controls);
        }
        if extensions.provides(khr::driver_properties::NAME) {
            chain = chain.push_next(&mut properties.driver);
        }
        // SAFETY: the chain has only structures that the device knows.
        unsafe { instance.get_physical_device_properties2(handle, &mut chain) };
        properties
    }
}

/// The device is named later, once its place in the list is known.
fn describe(properties: &Properties, features: &Features) -> Info {
    let mut environment = Environment::vulkan(features.extensions.minor_version as u8);
    if features.extensions.is_enabled(khr::spirv_1_4::NAME) {
        environment.spirv = 4;
    }
    // From SPIR-V 1.6 a driver may choose a subgroup size for each pipeline, and then none can be judged.
    environment.spirv = environment.spirv.min(5);

    let offered = features.offered(properties.subgroups.supported_operations);
    let target = Target {
        lacks: Default::default(),
        format: Format::Spirv(environment),
        reconverges: offered.contains(&Feature::MaximalReconvergence),
        features: offered,
        float_modes: float_modes(&properties.float_controls),
        is_generic: false,
    };
    let minor_version = vk::api_version_minor(properties.core.api_version);
    let driver = format!("Vulkan 1.{minor_version} {}", text(properties.driver.driver_info_as_c_str()));
    Info {
        name: String::new(),
        model: text(properties.core.device_name_as_c_str()),
        driver: driver.trim_end().to_owned(),
        subgroup_size: properties.subgroups.subgroup_size.max(1),
        target,
    }
}

fn text(string: Result<&CStr, FromBytesUntilNulError>) -> String {
    string.unwrap_or_default().to_string_lossy().into_owned()
}

/// For f16, f32 and f64. Where a device ties widths together, a mode counts only if all of them have it.
fn float_modes(offered: &vk::PhysicalDeviceFloatControlsProperties) -> [FloatModes; 3] {
    use vk::ShaderFloatControlsIndependence as Independence;
    let has = |width: usize, independence, flags: [vk::Bool32; 3]| {
        let is_tied = |other: &usize| match independence {
            Independence::ALL => *other == width,
            Independence::TYPE_32_ONLY => (*other == 1) == (width == 1),
            _ => true,
        };
        (0..3).filter(is_tied).all(|tied| flags[tied] == vk::TRUE)
    };
    let nearest_even = [
        offered.shader_rounding_mode_rte_float16,
        offered.shader_rounding_mode_rte_float32,
        offered.shader_rounding_mode_rte_float64,
    ];
    let denormals = [
        offered.shader_denorm_preserve_float16,
        offered.shader_denorm_preserve_float32,
        offered.shader_denorm_preserve_float64,
    ];
    let specials = [
        offered.shader_signed_zero_inf_nan_preserve_float16,
        offered.shader_signed_zero_inf_nan_preserve_float32,
        offered.shader_signed_zero_inf_nan_preserve_float64,
    ];
    [0, 1, 2].map(|width| FloatModes {
        nearest_even: has(width, offered.rounding_mode_independence, nearest_even),
        keeps_denormals: has(width, offered.denorm_behavior_independence, denormals),
        keeps_specials: has(width, Independence::ALL, specials),
    })
}
