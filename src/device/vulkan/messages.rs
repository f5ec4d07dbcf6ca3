//! Collects what the validation layer and the driver say through `VK_EXT_debug_utils`.

use std::ffi::c_void;
use std::sync::{Mutex, PoisonError};

use ash::ext::debug_utils;
use ash::prelude::VkResult;
use ash::vk::{self, DebugUtilsMessageSeverityFlagsEXT as Severity, DebugUtilsMessageTypeFlagsEXT as Type};
use ash::{Entry, Instance};

use crate::device::Done;
use crate::device::error::JobError;

struct Message {
    text: String,
    is_error: bool,
    /// Whether it has the form of a message from the validation layer.
    names_a_rule: bool,
}

/// The warnings and errors since the last job ended.
static MESSAGES: Mutex<Vec<Message>> = Mutex::new(Vec::new());

/// # Safety
///
/// The instance was created from `entry`, with `VK_EXT_debug_utils` enabled.
pub(super) unsafe fn listen(entry: &Entry, instance: &Instance) -> VkResult<()> {
    let info = vk::DebugUtilsMessengerCreateInfoEXT::default()
        .message_severity(Severity::ERROR | Severity::WARNING)
        .message_type(Type::VALIDATION | Type::GENERAL)
        .pfn_user_callback(Some(receive));
    // SAFETY: the caller has enabled the extension.
    unsafe { debug_utils::Instance::new(entry, instance).create_debug_utils_messenger(&info, None) }.map(drop)
}

unsafe extern "system" fn receive(
    severity: Severity,
    ty: Type,
    data: *const vk::DebugUtilsMessengerCallbackDataEXT<'_>,
    _: *mut c_void,
) -> vk::Bool32 {
    // SAFETY: the data and its strings are valid for the length of this call.
    let (number, name, text) = unsafe {
        ((*data).message_id_number, (*data).message_id_name_as_c_str(), (*data).message_as_c_str())
    };
    // MoltenVK gives its own warnings the validation type too. Only the layer identifies a rule, by a VUID or a number.
    let has_rule_id = number != 0 || name.is_some_and(|name| name.to_bytes().starts_with(b"VUID-"));
    let message = Message {
        text: text.unwrap_or_default().to_string_lossy().into_owned(),
        is_error: severity.contains(Severity::ERROR),
        names_a_rule: ty.contains(Type::VALIDATION) && has_rule_id,
    };
    MESSAGES.lock().unwrap_or_else(PoisonError::into_inner).push(message);
    vk::FALSE
}

/// Fails a job that the validation layer objected to. The driver's own messages only explain a job that has failed.
pub(super) fn apply(result: Result<Done, JobError>, has_validation_layer: bool) -> Result<Done, JobError> {
    let mut objections = Vec::new();
    let mut driver_errors = Vec::new();
    for message in MESSAGES.lock().unwrap_or_else(PoisonError::into_inner).drain(..) {
        if has_validation_layer && message.names_a_rule {
            objections.push(message.text);
        } else if message.is_error {
            driver_errors.push(message.text);
        }
    }
    match result {
        // After a reset or a failed allocation, the layer may object to how the job is cleaned up.
        Ok(_) | Err(JobError::Failed { .. }) if !objections.is_empty() => Err(JobError::Failed {
            message: "the validation layer objects".to_owned(),
            detail: objections.join("\n"),
        }),
        Err(JobError::Failed { message, .. }) => {
            Err(JobError::Failed { message, detail: driver_errors.join("\n") })
        }
        other => other,
    }
}
