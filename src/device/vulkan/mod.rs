//! Runs SPIR-V through Vulkan, by way of ash.
//!
//! The instance and its devices last as long as the worker does, and are never destroyed.

#![allow(unsafe_code)]

mod adapter;
mod declarations;
mod descriptors;
mod dispatch;
mod extensions;
mod features;
mod formats;
mod image;
mod limits;
mod loader;
mod messages;

use std::ffi::CStr;
use std::mem::ManuallyDrop;

use adapter::Adapter;
use ash::ext::debug_utils;
use ash::khr::portability_enumeration;
use ash::prelude::VkResult;
use ash::{Entry, Instance, vk};
use dispatch::Opened;

use super::driver::{Driver, Listed};
use super::error::JobError;
use super::{Done, Job};

const VALIDATION_LAYER: &CStr = c"VK_LAYER_KHRONOS_validation";

pub(super) struct Vulkan {
    instance: Instance,
    /// Whether `--validate` was given. The environment can enable the layer too.
    validate: bool,
    devices: Vec<(Adapter, Option<Opened>)>,
}

impl From<vk::Result> for JobError {
    fn from(result: vk::Result) -> Self {
        let cause = format!("VK_{result:?}");
        match result {
            vk::Result::ERROR_OUT_OF_DEVICE_MEMORY
            | vk::Result::ERROR_OUT_OF_HOST_MEMORY
            | vk::Result::ERROR_MEMORY_MAP_FAILED
            | vk::Result::ERROR_TOO_MANY_OBJECTS => Self::OutOfMemory(cause),
            vk::Result::ERROR_DEVICE_LOST => Self::DeviceLost(cause),
            _ => Self::failed(format!("the driver failed with {result:?}")),
        }
    }
}

impl Vulkan {
    /// Uses the first library that has a device. If none has, the first that could be loaded says why.
    pub fn load(validate: bool) -> Result<Self, String> {
        let mut first_problem = None;
        for path in loader::candidates() {
            // SAFETY: loading a Vulkan loader runs its initialisers, which is what it is there for.
            let Ok(entry) = (unsafe { Entry::load_from(&path) }) else { continue };
            // A library must stay loaded while it has an instance, even one that is of no use.
            let entry = ManuallyDrop::new(entry);
            let problem = match Self::start(&entry, validate) {
                Ok(vulkan) if !vulkan.devices.is_empty() => return Ok(vulkan),
                Ok(_) => "the driver has no device".to_owned(),
                Err(vk::Result::ERROR_INCOMPATIBLE_DRIVER | vk::Result::ERROR_INITIALIZATION_FAILED) => {
                    "no Vulkan driver is installed".to_owned()
                }
                Err(vk::Result::ERROR_LAYER_NOT_PRESENT) => {
                    "the Khronos validation layer is not installed".to_owned()
                }
                Err(other) => format!("Vulkan failed to start with {other:?}"),
            };
            first_problem.get_or_insert(problem);
        }
        Err(first_problem.unwrap_or("the Vulkan loader is not installed".to_owned()))
    }

    fn start(entry: &Entry, validate: bool) -> VkResult<Self> {
        // SAFETY: this only asks.
        let loader_version = unsafe { entry.try_enumerate_instance_version() }?;
        let version = loader_version.unwrap_or(vk::API_VERSION_1_0).min(vk::API_VERSION_1_3);
        let instance = create_instance(entry, version, validate)?;

        // SAFETY: the instance is live.
        let handles = unsafe { instance.enumerate_physical_devices() }?;
        let mut adapters: Vec<Adapter> =
            handles.into_iter().filter_map(|handle| Adapter::of(&instance, version, handle)).collect();
        adapters.sort_by_key(Adapter::rank);
        for (index, adapter) in adapters.iter_mut().enumerate() {
            adapter.info.name = format!("vulkan:{index}");
        }
        let devices = adapters.into_iter().map(|adapter| (adapter, None)).collect();
        Ok(Self { instance, validate, devices })
    }
}

fn create_instance(entry: &Entry, version: u32, validate: bool) -> VkResult<Instance> {
    // SAFETY: this only asks.
    let offered = unsafe { entry.enumerate_instance_extension_properties(None) }?;
    let is_offered = |name: &CStr| offered.iter().any(|offer| offer.extension_name_as_c_str() == Ok(name));

    let mut layers = Vec::new();
    if validate {
        layers.push(VALIDATION_LAYER.as_ptr());
    }
    let mut extensions = Vec::new();
    let has_messages = validate || is_offered(debug_utils::NAME);
    if has_messages {
        extensions.push(debug_utils::NAME.as_ptr());
    }
    // Drivers that are layered on another API, such as MoltenVK, are listed only on request.
    let mut flags = vk::InstanceCreateFlags::empty();
    if is_offered(portability_enumeration::NAME) {
        extensions.push(portability_enumeration::NAME.as_ptr());
        flags |= vk::InstanceCreateFlags::ENUMERATE_PORTABILITY_KHR;
    }

    let application = vk::ApplicationInfo::default().application_name(c"sxir").api_version(version);
    let info = vk::InstanceCreateInfo::default()
        .flags(flags)
        .application_info(&application)
        .enabled_layer_names(&layers)
        .enabled_extension_names(&extensions);
    // SAFETY: every structure outlives the call, and `VK_EXT_debug_utils` is enabled before it is used.
    unsafe {
        let instance = entry.create_instance(&info, None)?;
        if has_messages {
            messages::listen(entry, &instance)?;
        }
        Ok(instance)
    }
}

impl Driver for Vulkan {
    fn devices(&self) -> Vec<Listed> {
        self.devices.iter().map(|(adapter, _)| adapter.listed()).collect()
    }

    fn run(&mut self, device: usize, job: Job) -> Result<Done, JobError> {
        let (adapter, opened) = &mut self.devices[device];
        declarations::check(&adapter.features, &job)?;
        limits::check(adapter, &job)?;
        formats::check(&self.instance, adapter, &job)?;
        let result = match opened {
            Some(opened) => opened.run(adapter, job),
            None => Opened::new(&self.instance, adapter).and_then(|new| opened.insert(new).run(adapter, job)),
        };
        messages::apply(result, self.validate || adapter.has_validation_layer)
    }
}
