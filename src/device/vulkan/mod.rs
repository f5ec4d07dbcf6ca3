//! Runs SPIR-V through Vulkan, by way of ash.
//!
//! The instance and its devices last as long as the worker does, and are never destroyed.

#![allow(unsafe_code)]

mod adapter;
mod descriptors;
mod dispatch;
mod features;
mod image;

use std::ffi::{CStr, c_void};
use std::sync::Mutex;

use adapter::Adapter;
use ash::ext::debug_utils;
use ash::khr::portability_enumeration;
use ash::{Entry, Instance, vk};
use dispatch::Opened;

use super::driver::{Driver, Refusal};
use super::{Done, Info, Job};

const VALIDATION_LAYER: &CStr = c"VK_LAYER_KHRONOS_validation";

/// What the validation layer has said and no job has yet failed for.
static COMPLAINTS: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub(super) struct Vulkan {
    /// It keeps the loader's library in memory.
    _entry: Entry,
    instance: Instance,
    devices: Vec<(Adapter, Option<Opened>)>,
}

impl From<vk::Result> for Refusal {
    fn from(result: vk::Result) -> Self {
        match result {
            vk::Result::ERROR_OUT_OF_DEVICE_MEMORY | vk::Result::ERROR_OUT_OF_HOST_MEMORY => {
                Self::Unable(format!("out of memory ({result:?})"))
            }
            _ => Self::Failed(format!("the driver failed with {result:?}"), String::new()),
        }
    }
}

impl Vulkan {
    pub fn load(validate: bool) -> Result<Self, String> {
        // SAFETY: loading the system's Vulkan loader runs its initialisers, which is what it is there for.
        let entry = unsafe { Entry::load() }.map_err(|_| "the Vulkan loader is not installed")?;
        Self::find_devices(entry, validate).map_err(|result| match result {
            vk::Result::ERROR_INCOMPATIBLE_DRIVER | vk::Result::ERROR_INITIALIZATION_FAILED => {
                "no Vulkan driver is installed".to_owned()
            }
            vk::Result::ERROR_LAYER_NOT_PRESENT => "the Khronos validation layer is not installed".to_owned(),
            other => format!("Vulkan failed to start with {other:?}"),
        })
    }

    fn find_devices(entry: Entry, validate: bool) -> Result<Self, vk::Result> {
        // SAFETY: every structure outlives the call that it is passed to, and every handle is the instance's own.
        unsafe {
            let version = entry
                .try_enumerate_instance_version()?
                .unwrap_or(vk::API_VERSION_1_0)
                .min(vk::API_VERSION_1_3);
            let application = vk::ApplicationInfo::default().application_name(c"sxir").api_version(version);
            let layers = Vec::from_iter(validate.then_some(VALIDATION_LAYER.as_ptr()));
            let offered = entry.enumerate_instance_extension_properties(None)?;
            let is_offered =
                |name: &CStr| offered.iter().any(|offer| offer.extension_name_as_c_str() == Ok(name));
            // The layer may also have been asked for in the environment, so it is always listened to.
            let (listens, is_portable) =
                (validate || is_offered(debug_utils::NAME), is_offered(portability_enumeration::NAME));
            let extensions =
                [listens.then_some(debug_utils::NAME), is_portable.then_some(portability_enumeration::NAME)];
            let extensions = Vec::from_iter(extensions.into_iter().flatten().map(CStr::as_ptr));
            // Drivers that are layered on another API, such as MoltenVK, are listed only on request.
            let flags = if is_portable {
                vk::InstanceCreateFlags::ENUMERATE_PORTABILITY_KHR
            } else {
                Default::default()
            };
            let info = vk::InstanceCreateInfo::default().flags(flags).application_info(&application);
            let instance = entry.create_instance(
                &info.enabled_layer_names(&layers).enabled_extension_names(&extensions),
                None,
            )?;
            if listens {
                let listener = vk::DebugUtilsMessengerCreateInfoEXT::default()
                    .message_severity(
                        vk::DebugUtilsMessageSeverityFlagsEXT::ERROR
                            | vk::DebugUtilsMessageSeverityFlagsEXT::WARNING,
                    )
                    .message_type(vk::DebugUtilsMessageTypeFlagsEXT::VALIDATION)
                    .pfn_user_callback(Some(note_complaint));
                debug_utils::Instance::new(&entry, &instance)
                    .create_debug_utils_messenger(&listener, None)?;
            }
            let mut adapters: Vec<Adapter> = instance
                .enumerate_physical_devices()?
                .into_iter()
                .filter_map(|device| Adapter::of(&instance, version, device))
                .collect();
            adapters.sort_by_key(|adapter| adapter.rank);
            adapters
                .iter_mut()
                .enumerate()
                .for_each(|(index, adapter)| adapter.info.name = format!("vulkan:{index}"));
            Ok(Self {
                _entry: entry,
                instance,
                devices: adapters.into_iter().map(|adapter| (adapter, None)).collect(),
            })
        }
    }
}

unsafe extern "system" fn note_complaint(
    _: vk::DebugUtilsMessageSeverityFlagsEXT,
    _: vk::DebugUtilsMessageTypeFlagsEXT,
    data: *const vk::DebugUtilsMessengerCallbackDataEXT<'_>,
    _: *mut c_void,
) -> vk::Bool32 {
    // SAFETY: the layer passes data that is valid for the length of this call.
    let message = unsafe { (*data).message_as_c_str() }.unwrap_or_default();
    if let Ok(mut complaints) = COMPLAINTS.lock() {
        complaints.push(message.to_string_lossy().into_owned());
    }
    vk::FALSE
}

impl Driver for Vulkan {
    fn devices(&self) -> Vec<Info> {
        self.devices.iter().map(|(adapter, _)| adapter.info.clone()).collect()
    }

    fn run(&mut self, device: usize, job: Job) -> Result<Done, Refusal> {
        let (adapter, opened) = &mut self.devices[device];
        adapter.check_limits(&job)?;
        let opened = match opened {
            Some(opened) => opened,
            None => opened.insert(Opened::new(&self.instance, adapter)?),
        };
        image::check(&self.instance, adapter, &job)?;
        let done = opened.run(adapter, job);
        match COMPLAINTS.lock().map(|mut complaints| std::mem::take(&mut *complaints)).unwrap_or_default() {
            complaints if complaints.is_empty() => done,
            complaints => {
                Err(Refusal::Failed("the validation layer objects".to_owned(), complaints.join("\n")))
            }
        }
    }
}
