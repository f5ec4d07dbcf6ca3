//! One job on an open device: upload, dispatch, download.

use std::ffi::CString;
use std::time::{Duration, Instant};

use ash::prelude::VkResult;
use ash::{Device, Instance, khr, vk};
use sxir_interp::Texels;

use super::adapter::Adapter;
use crate::device::error::JobError;
use crate::device::{Code, Done, Job};

pub(super) struct Opened {
    pub device: Device,
    queue: vk::Queue,
    queue_family: u32,
    memory: vk::PhysicalDeviceMemoryProperties,
    /// `vkGetBufferDeviceAddress`, if the device has that feature.
    get_address: Option<vk::PFN_vkGetBufferDeviceAddress>,
}

/// What a job has made. A handle that is still null is harmless to destroy.
pub(super) struct Held<'a> {
    pub on: &'a Opened,
    pub made: Made,
}

#[derive(Default)]
pub(super) struct Made {
    buffers: Vec<vk::Buffer>,
    memory: Vec<vk::DeviceMemory>,
    pub images: Vec<vk::Image>,
    pub views: Vec<vk::ImageView>,
    pub texel_views: Vec<vk::BufferView>,
    pub samplers: Vec<vk::Sampler>,
    pub set_layouts: Vec<vk::DescriptorSetLayout>,
    pub descriptors: vk::DescriptorPool,
    layout: vk::PipelineLayout,
    shader: vk::ShaderModule,
    pipeline: vk::Pipeline,
    commands: vk::CommandPool,
}

/// One of the job's buffers: the device's own copy, and the one that the host can see.
pub(super) struct Pair {
    pub on_device: vk::Buffer,
    /// If it is bound as an image, that takes the place of `on_device`.
    pub image: Option<(vk::Image, Texels)>,
    pub staging: vk::Buffer,
    mapped: *mut u8,
    pub size: u64,
}

/// Some drivers read a uniform by whole words or vectors, and give zero for one that is cut short. A storage
/// buffer is bound at its exact size, which is where its runtime array's length comes from.
pub(super) fn padded(size: u64) -> u64 {
    size.next_multiple_of(16)
}

impl Opened {
    pub fn new(instance: &Instance, adapter: &Adapter) -> Result<Self, JobError> {
        let device = adapter.open(instance)?;
        // SAFETY: the device was opened with one queue of this family.
        let queue = unsafe { device.get_device_queue(adapter.queue_family, 0) };
        // SAFETY: the handle is the instance's.
        let memory = unsafe { instance.get_physical_device_memory_properties(adapter.handle) };
        let get_address = if adapter.features.v12.buffer_device_address == vk::FALSE {
            None
        } else if adapter.features.extensions.is_enabled(khr::buffer_device_address::NAME) {
            Some(
                khr::buffer_device_address::Device::new(instance, &device).fp().get_buffer_device_address_khr,
            )
        } else {
            Some(device.fp_v1_2().get_buffer_device_address)
        };
        Ok(Self { device, queue, queue_family: adapter.queue_family, memory, get_address })
    }

    pub fn run(&self, adapter: &Adapter, mut job: Job) -> Result<Done, JobError> {
        let mut held = Held { on: self, made: Made::default() };
        let mut pairs = Vec::new();
        for buffer in &job.buffers {
            pairs.push(held.pair(buffer.bytes().len() as u64)?);
        }
        let mut addresses = Vec::new();
        if !job.relocations.is_empty() {
            addresses = self.addresses(&pairs)?;
            job.relocate(&addresses);
        }
        let Code::Spirv { descriptors, image_uses, push_constants, .. } = &job.code else {
            unreachable!("a Vulkan job is SPIR-V")
        };
        let push_constants = push_constants.map_or(&[][..], |buffer| job.buffers[buffer].bytes());

        let mut times = Vec::new();
        // SAFETY: the job is within the device's limits and its SPIR-V has been validated. Every handle is this
        // device's and lives until `held` is dropped, each submission is waited for, and a mapping is as long
        // as the buffer that is copied through it.
        unsafe {
            let sets = held.describe(descriptors, image_uses, &mut pairs)?;
            held.prepare(adapter, &job, push_constants.len())?;
            for (pair, buffer) in pairs.iter().zip(&job.buffers) {
                pair.mapped.copy_from_nonoverlapping(buffer.bytes().as_ptr(), buffer.bytes().len());
            }
            held.submit(|commands| pairs.iter().for_each(|pair| pair.copy(&self.device, commands, true)))?;
            for _ in 0..job.repeats {
                times.push(
                    held.submit(|commands| held.dispatch(commands, &sets, push_constants, job.groups))?,
                );
            }
            held.submit(|commands| pairs.iter().for_each(|pair| pair.copy(&self.device, commands, false)))?;
            for (pair, buffer) in pairs.iter().zip(&mut job.buffers) {
                pair.mapped.copy_to_nonoverlapping(buffer.bytes_mut().as_mut_ptr(), buffer.bytes().len());
            }
        }
        Ok(Done { buffers: job.buffers, addresses, times })
    }

    fn addresses(&self, pairs: &[Pair]) -> Result<Vec<u64>, JobError> {
        let Some(get_address) = self.get_address else {
            return Err(JobError::Unsupported(
                "this needs `bufferDeviceAddress`, which the device lacks".to_owned(),
            ));
        };
        let address = |pair: &Pair| {
            let info = vk::BufferDeviceAddressInfo::default().buffer(pair.on_device);
            // SAFETY: the feature is enabled, and the buffer and its memory were made to have an address.
            unsafe { get_address(self.device.handle(), &info) }
        };
        Ok(pairs.iter().map(address).collect())
    }
}

impl Pair {
    /// Records a copy to the device, or back.
    ///
    /// # Safety
    ///
    /// `commands` is recording.
    unsafe fn copy(&self, device: &Device, commands: vk::CommandBuffer, is_upload: bool) {
        let (from, to) =
            if is_upload { (self.staging, self.on_device) } else { (self.on_device, self.staging) };
        // SAFETY: the caller is recording, and both sides hold `size` bytes.
        unsafe {
            match self.image {
                Some(image) => super::image::copy(device, commands, self.staging, image, is_upload),
                None => {
                    device.cmd_copy_buffer(commands, from, to, &[vk::BufferCopy::default().size(self.size)])
                }
            }
        }
    }
}

impl Held<'_> {
    /// Allocates memory of the first type that has one of the `wanted` sets of properties, and a large enough heap.
    pub fn allocate(
        &mut self,
        needs: vk::MemoryRequirements,
        wanted: &[vk::MemoryPropertyFlags],
    ) -> VkResult<vk::DeviceMemory> {
        let offered = &self.on.memory;
        let first_with = |&flags: &vk::MemoryPropertyFlags| {
            (0..offered.memory_type_count).find(|&index| {
                let ty = offered.memory_types[index as usize];
                needs.memory_type_bits >> index & 1 != 0
                    && ty.property_flags.contains(flags)
                    && offered.memory_heaps[ty.heap_index as usize].size >= needs.size
            })
        };
        let index = wanted.iter().find_map(first_with).ok_or(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY)?;
        let mut addressable =
            vk::MemoryAllocateFlagsInfo::default().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
        let info = vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(index);
        let info = if self.on.get_address.is_some() { info.push_next(&mut addressable) } else { info };
        // SAFETY: the type is one of the device's own.
        let memory = unsafe { self.on.device.allocate_memory(&info, None) }?;
        self.made.memory.push(memory);
        Ok(memory)
    }

    fn buffer(
        &mut self,
        size: u64,
        wanted: &[vk::MemoryPropertyFlags],
    ) -> VkResult<(vk::Buffer, vk::DeviceMemory)> {
        use vk::BufferUsageFlags as Usage;
        let device = &self.on.device;
        let bound = Usage::STORAGE_BUFFER
            | Usage::UNIFORM_BUFFER
            | Usage::STORAGE_TEXEL_BUFFER
            | Usage::UNIFORM_TEXEL_BUFFER;
        let addressed =
            if self.on.get_address.is_some() { Usage::SHADER_DEVICE_ADDRESS } else { Usage::empty() };
        let usage = bound | addressed | Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
        // SAFETY: the buffer is bound once, to memory of the size and type that it asks for.
        unsafe {
            let buffer = device
                .create_buffer(&vk::BufferCreateInfo::default().size(padded(size)).usage(usage), None)?;
            self.made.buffers.push(buffer);
            let memory = self.allocate(device.get_buffer_memory_requirements(buffer), wanted)?;
            device.bind_buffer_memory(buffer, memory, 0).map(|()| (buffer, memory))
        }
    }

    fn pair(&mut self, size: u64) -> VkResult<Pair> {
        use vk::MemoryPropertyFlags as Flags;
        let visible = Flags::HOST_VISIBLE | Flags::HOST_COHERENT;
        let (on_device, _) = self.buffer(size, &[Flags::DEVICE_LOCAL, Flags::empty()])?;
        let (staging, memory) = self.buffer(size, &[visible | Flags::HOST_CACHED, visible])?;
        // SAFETY: the memory is visible to the host, and is mapped once.
        let mapped =
            unsafe { self.on.device.map_memory(memory, 0, vk::WHOLE_SIZE, vk::MemoryMapFlags::empty()) }?
                .cast();
        Ok(Pair { on_device, image: None, staging, mapped, size })
    }

    /// Makes the pipeline, for the descriptors that have been described and so many bytes of push constants.
    ///
    /// # Safety
    ///
    /// The job's SPIR-V is valid, and the device has the features that it needs.
    unsafe fn prepare(&mut self, adapter: &Adapter, job: &Job, pushed: usize) -> VkResult<()> {
        let Code::Spirv { words, constants, .. } = &job.code else { unreachable!("a Vulkan job is SPIR-V") };
        let (device, made, stage) = (&self.on.device, &mut self.made, vk::ShaderStageFlags::COMPUTE);
        let ranges = Vec::from_iter(
            (pushed > 0).then(|| vk::PushConstantRange::default().stage_flags(stage).size(pushed as u32)),
        );
        let (mut entries, mut data) = (Vec::new(), Vec::new());
        for (&constant_id, bytes) in constants {
            entries.push(vk::SpecializationMapEntry {
                constant_id,
                offset: data.len() as u32,
                size: bytes.len(),
            });
            data.extend(bytes);
        }
        let specialization = vk::SpecializationInfo::default().map_entries(&entries).data(&data);
        let entry = CString::new(job.entry.as_str()).expect("a name has no NUL");
        let size = adapter.pinned_subgroup_size(job);
        let mut pinned = size.map(|size| {
            vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default().required_subgroup_size(size)
        });
        // As on the reference, every subgroup is full wherever it can be.
        let is_full = size.is_some_and(|size| job.workgroup[0].is_multiple_of(size))
            && adapter.features.v13.compute_full_subgroups == vk::TRUE;
        let flags = if is_full {
            vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS
        } else {
            Default::default()
        };
        // SAFETY: the caller has checked the job. Every structure outlives the call that it is passed to.
        unsafe {
            made.commands = device.create_command_pool(
                &vk::CommandPoolCreateInfo::default().queue_family_index(self.on.queue_family),
                None,
            )?;
            let layout = vk::PipelineLayoutCreateInfo::default()
                .set_layouts(&made.set_layouts)
                .push_constant_ranges(&ranges);
            made.layout = device.create_pipeline_layout(&layout, None)?;
            made.shader =
                device.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(words), None)?;
            let shader = vk::PipelineShaderStageCreateInfo::default()
                .flags(flags)
                .stage(stage)
                .module(made.shader)
                .name(&entry)
                .specialization_info(&specialization);
            let shader = pinned.as_mut().map_or(shader, |pinned| shader.push_next(pinned));
            let pipeline = [vk::ComputePipelineCreateInfo::default().stage(shader).layout(made.layout)];
            made.pipeline = device
                .create_compute_pipelines(vk::PipelineCache::null(), &pipeline, None)
                .map_err(|(_, result)| result)?[0];
        }
        Ok(())
    }

    /// Records the dispatch.
    ///
    /// # Safety
    ///
    /// `commands` is recording, and the pipeline has been made for these sets and push constants.
    unsafe fn dispatch(
        &self,
        commands: vk::CommandBuffer,
        sets: &[vk::DescriptorSet],
        push_constants: &[u8],
        groups: [u32; 3],
    ) {
        let device = &self.on.device;
        let Made { layout, pipeline, .. } = self.made;
        let bind_point = vk::PipelineBindPoint::COMPUTE;
        // SAFETY: the caller is recording, and has made all that is bound.
        unsafe {
            device.cmd_bind_pipeline(commands, bind_point, pipeline);
            if !sets.is_empty() {
                device.cmd_bind_descriptor_sets(commands, bind_point, layout, 0, sets, &[]);
            }
            if !push_constants.is_empty() {
                device.cmd_push_constants(commands, layout, vk::ShaderStageFlags::COMPUTE, 0, push_constants);
            }
            device.cmd_dispatch(commands, groups[0], groups[1], groups[2]);
        }
    }

    /// Runs the commands that `record` makes, and makes their writes visible to whatever comes next. Returns how long
    /// they took.
    ///
    /// # Safety
    ///
    /// `record` makes only valid commands.
    unsafe fn submit(&self, record: impl FnOnce(vk::CommandBuffer)) -> Result<Duration, JobError> {
        use vk::{AccessFlags as Access, PipelineStageFlags as Stage};
        let device = &self.on.device;
        let barrier = vk::MemoryBarrier::default().src_access_mask(Access::MEMORY_WRITE);
        let barrier =
            [barrier.dst_access_mask(Access::MEMORY_READ | Access::MEMORY_WRITE | Access::HOST_READ)];
        // SAFETY: the caller records valid commands, and they have ended before this returns.
        unsafe {
            let commands = device.allocate_command_buffers(
                &vk::CommandBufferAllocateInfo::default()
                    .command_pool(self.made.commands)
                    .command_buffer_count(1),
            )?;
            device.begin_command_buffer(commands[0], &vk::CommandBufferBeginInfo::default())?;
            record(commands[0]);
            device.cmd_pipeline_barrier(
                commands[0],
                Stage::ALL_COMMANDS,
                Stage::ALL_COMMANDS | Stage::HOST,
                vk::DependencyFlags::empty(),
                &barrier,
                &[],
                &[],
            );
            device.end_command_buffer(commands[0])?;

            let submission = [vk::SubmitInfo::default().command_buffers(&commands)];
            let started = Instant::now();
            let submitted = device.queue_submit(self.on.queue, &submission, vk::Fence::null());
            match submitted.and_then(|()| device.queue_wait_idle(self.on.queue)) {
                Ok(()) => Ok(started.elapsed()),
                Err(result) => Err(JobError::from(result).after_running_for(started.elapsed())),
            }
        }
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        let (device, made) = (&self.on.device, &self.made);
        // SAFETY: nothing is running, and each handle is null or was made by this job and is destroyed once.
        unsafe {
            device.destroy_command_pool(made.commands, None);
            device.destroy_descriptor_pool(made.descriptors, None);
            device.destroy_pipeline(made.pipeline, None);
            device.destroy_shader_module(made.shader, None);
            device.destroy_pipeline_layout(made.layout, None);
            made.set_layouts.iter().for_each(|&layout| device.destroy_descriptor_set_layout(layout, None));
            made.samplers.iter().for_each(|&sampler| device.destroy_sampler(sampler, None));
            made.texel_views.iter().for_each(|&view| device.destroy_buffer_view(view, None));
            made.views.iter().for_each(|&view| device.destroy_image_view(view, None));
            made.images.iter().for_each(|&image| device.destroy_image(image, None));
            made.buffers.iter().for_each(|&buffer| device.destroy_buffer(buffer, None));
            made.memory.iter().for_each(|&memory| device.free_memory(memory, None));
        }
    }
}
