//! One job on an open device: upload, dispatch, download.

use std::ffi::CString;
use std::time::Instant;

use ash::prelude::VkResult;
use ash::{Device, Instance, vk};

use super::adapter::Adapter;
use crate::device::driver::Refusal;
use crate::device::{Code, Done, Job};

pub(super) struct Opened {
    device: Device,
    queue: vk::Queue,
    queue_family: u32,
    memory: vk::PhysicalDeviceMemoryProperties,
}

/// What a job has made. A handle that is still null is harmless to destroy.
struct Held<'a> {
    on: &'a Opened,
    buffers: Vec<vk::Buffer>,
    memory: Vec<vk::DeviceMemory>,
    set_layouts: Vec<vk::DescriptorSetLayout>,
    layout: vk::PipelineLayout,
    shader: vk::ShaderModule,
    pipeline: vk::Pipeline,
    descriptors: vk::DescriptorPool,
    commands: vk::CommandPool,
}

/// One of the job's buffers: the device's own copy, and the one that the host can see.
struct Pair {
    on_device: vk::Buffer,
    staging: vk::Buffer,
    mapped: *mut u8,
    size: u64,
}

/// Some drivers read a uniform by whole words or vectors, and give zero for one that is cut short. A storage
/// buffer is bound at its exact size, which is where its runtime array's length comes from.
fn padded(size: u64) -> u64 {
    size.next_multiple_of(16)
}

impl Opened {
    pub fn new(instance: &Instance, adapter: &Adapter) -> VkResult<Self> {
        let device = adapter.open(instance)?;
        // SAFETY: the device was opened with one queue of this family, from this handle.
        let (queue, memory) = unsafe {
            (
                device.get_device_queue(adapter.queue_family, 0),
                instance.get_physical_device_memory_properties(adapter.handle),
            )
        };
        Ok(Self { device, queue, queue_family: adapter.queue_family, memory })
    }

    pub fn run(&self, subgroup_size: Option<u32>, mut job: Job) -> Result<Done, Refusal> {
        let Code::Spirv { push_constants, .. } = &job.code else { unreachable!("a Vulkan job is SPIR-V") };
        let (buffers, memory, set_layouts, layout, shader, pipeline, descriptors, commands) =
            Default::default();
        let mut held =
            Held { on: self, buffers, memory, set_layouts, layout, shader, pipeline, descriptors, commands };
        let device = &self.device;
        // SAFETY: the job is within the device's limits and its SPIR-V has been validated. Every handle is this
        // device's and lives until `held` is dropped, each submission is waited for, and a mapping is as long
        // as the buffer that is copied through it.
        let times = unsafe {
            let pairs = job
                .buffers
                .iter()
                .map(|buffer| held.pair(buffer.bytes().len() as u64))
                .collect::<VkResult<Vec<_>>>()?;
            let sets = held.prepare(&job, &pairs, subgroup_size)?;
            let copy = |commands, from, to, size| {
                device.cmd_copy_buffer(commands, from, to, &[vk::BufferCopy::default().size(size)])
            };
            for (pair, buffer) in pairs.iter().zip(&job.buffers) {
                pair.mapped.copy_from_nonoverlapping(buffer.bytes().as_ptr(), buffer.bytes().len());
            }
            held.submit(|commands| {
                pairs.iter().for_each(|pair| copy(commands, pair.staging, pair.on_device, pair.size))
            })?;
            let dispatch = |commands| {
                device.cmd_bind_pipeline(commands, vk::PipelineBindPoint::COMPUTE, held.pipeline);
                if !sets.is_empty() {
                    device.cmd_bind_descriptor_sets(
                        commands,
                        vk::PipelineBindPoint::COMPUTE,
                        held.layout,
                        0,
                        &sets,
                        &[],
                    );
                }
                if !push_constants.is_empty() {
                    device.cmd_push_constants(
                        commands,
                        held.layout,
                        vk::ShaderStageFlags::COMPUTE,
                        0,
                        push_constants,
                    );
                }
                device.cmd_dispatch(commands, job.groups[0], job.groups[1], job.groups[2]);
            };
            let timed =
                |_| Ok(Instant::now()).and_then(|start| held.submit(dispatch).map(|()| start.elapsed()));
            let times = (0..job.repeats).map(timed).collect::<VkResult<Vec<_>>>()?;
            held.submit(|commands| {
                pairs.iter().for_each(|pair| copy(commands, pair.on_device, pair.staging, pair.size))
            })?;
            for (pair, buffer) in pairs.iter().zip(&mut job.buffers) {
                pair.mapped.copy_to_nonoverlapping(buffer.bytes_mut().as_mut_ptr(), buffer.bytes().len());
            }
            times
        };
        Ok(Done { buffers: job.buffers, times })
    }
}

impl Held<'_> {
    /// A buffer in the first kind of memory that has one of the `wanted` sets of properties.
    fn buffer(
        &mut self,
        size: u64,
        wanted: &[vk::MemoryPropertyFlags],
    ) -> VkResult<(vk::Buffer, vk::DeviceMemory)> {
        use vk::BufferUsageFlags as Usage;
        let device = &self.on.device;
        let usage = Usage::STORAGE_BUFFER | Usage::UNIFORM_BUFFER | Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
        // SAFETY: the buffer is bound once, to memory of the size and type that it asks for.
        unsafe {
            let buffer = device
                .create_buffer(&vk::BufferCreateInfo::default().size(padded(size)).usage(usage), None)?;
            self.buffers.push(buffer);
            let needs = device.get_buffer_memory_requirements(buffer);
            let kinds = || {
                self.on
                    .memory
                    .memory_types_as_slice()
                    .iter()
                    .zip(0..)
                    .filter(|(_, index)| needs.memory_type_bits >> index & 1 != 0)
            };
            let kind = wanted
                .iter()
                .find_map(|&flags| kinds().find(|(kind, _)| kind.property_flags.contains(flags)));
            let (_, index) = kind.ok_or(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY)?;
            let memory = device.allocate_memory(
                &vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(index),
                None,
            )?;
            self.memory.push(memory);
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
        Ok(Pair { on_device, staging, mapped, size })
    }

    /// Makes the pipeline, and gives its descriptor sets with the buffers in them.
    unsafe fn prepare(
        &mut self,
        job: &Job,
        pairs: &[Pair],
        subgroup_size: Option<u32>,
    ) -> VkResult<Vec<vk::DescriptorSet>> {
        let Code::Spirv { words, bindings, push_constants } = &job.code else {
            unreachable!("a Vulkan job is SPIR-V")
        };
        let (device, stage) = (&self.on.device, vk::ShaderStageFlags::COMPUTE);
        let kind = |is_uniform| {
            if is_uniform { vk::DescriptorType::UNIFORM_BUFFER } else { vk::DescriptorType::STORAGE_BUFFER }
        };
        // SAFETY: the caller has checked the job. Every structure outlives the call that it is passed to.
        unsafe {
            self.commands = device.create_command_pool(
                &vk::CommandPoolCreateInfo::default().queue_family_index(self.on.queue_family),
                None,
            )?;
            for set in 0..bindings.last().map_or(0, |(binding, ..)| binding.set + 1) {
                let entries = bindings.iter().filter(|(binding, ..)| binding.set == set).map(
                    |&(binding, is_uniform, _)| {
                        vk::DescriptorSetLayoutBinding::default()
                            .binding(binding.index)
                            .descriptor_type(kind(is_uniform))
                            .descriptor_count(1)
                            .stage_flags(stage)
                    },
                );
                let entries = Vec::from_iter(entries);
                self.set_layouts.push(device.create_descriptor_set_layout(
                    &vk::DescriptorSetLayoutCreateInfo::default().bindings(&entries),
                    None,
                )?);
            }
            let pushed =
                vk::PushConstantRange::default().stage_flags(stage).size(push_constants.len() as u32);
            let ranges = Vec::from_iter((!push_constants.is_empty()).then_some(pushed));
            let layout = vk::PipelineLayoutCreateInfo::default()
                .set_layouts(&self.set_layouts)
                .push_constant_ranges(&ranges);
            self.layout = device.create_pipeline_layout(&layout, None)?;
            self.shader =
                device.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(words), None)?;
            let entry = CString::new(job.entry.as_str()).expect("a name has no NUL");
            let shader =
                vk::PipelineShaderStageCreateInfo::default().stage(stage).module(self.shader).name(&entry);
            let mut pinned = subgroup_size.map(|size| {
                vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default().required_subgroup_size(size)
            });
            let shader = pinned.as_mut().map_or(shader, |pinned| shader.push_next(pinned));
            let pipeline = [vk::ComputePipelineCreateInfo::default().stage(shader).layout(self.layout)];
            self.pipeline = device
                .create_compute_pipelines(vk::PipelineCache::null(), &pipeline, None)
                .map_err(|(_, result)| result)?[0];
            if bindings.is_empty() {
                return Ok(Vec::new());
            }

            let sizes = [false, true].map(|is_uniform| {
                vk::DescriptorPoolSize::default().ty(kind(is_uniform)).descriptor_count(bindings.len() as u32)
            });
            let pool = vk::DescriptorPoolCreateInfo::default()
                .max_sets(self.set_layouts.len() as u32)
                .pool_sizes(&sizes);
            self.descriptors = device.create_descriptor_pool(&pool, None)?;
            let sets = vk::DescriptorSetAllocateInfo::default()
                .descriptor_pool(self.descriptors)
                .set_layouts(&self.set_layouts);
            let sets = device.allocate_descriptor_sets(&sets)?;
            for &(binding, is_uniform, buffer) in bindings {
                let Pair { on_device, size, .. } = pairs[buffer];
                let range = [vk::DescriptorBufferInfo::default().buffer(on_device).range(if is_uniform {
                    padded(size)
                } else {
                    size
                })];
                let write = vk::WriteDescriptorSet::default()
                    .dst_set(sets[binding.set as usize])
                    .dst_binding(binding.index);
                device.update_descriptor_sets(
                    &[write.descriptor_type(kind(is_uniform)).buffer_info(&range)],
                    &[],
                );
            }
            Ok(sets)
        }
    }

    /// Runs the commands that `record` makes, and makes their writes visible to whatever comes next.
    unsafe fn submit(&self, record: impl FnOnce(vk::CommandBuffer)) -> VkResult<()> {
        use vk::{AccessFlags as Access, PipelineStageFlags as Stage};
        let device = &self.on.device;
        let barrier = vk::MemoryBarrier::default().src_access_mask(Access::MEMORY_WRITE);
        let barrier =
            [barrier.dst_access_mask(Access::MEMORY_READ | Access::MEMORY_WRITE | Access::HOST_READ)];
        // SAFETY: the caller records valid commands, and they have ended before this returns.
        unsafe {
            let commands = device.allocate_command_buffers(
                &vk::CommandBufferAllocateInfo::default().command_pool(self.commands).command_buffer_count(1),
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
            device.queue_submit(
                self.on.queue,
                &[vk::SubmitInfo::default().command_buffers(&commands)],
                vk::Fence::null(),
            )?;
            device.queue_wait_idle(self.on.queue)
        }
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        let device = &self.on.device;
        // SAFETY: nothing is running, and each handle is null or was made by this job and is destroyed once.
        unsafe {
            device.destroy_command_pool(self.commands, None);
            device.destroy_descriptor_pool(self.descriptors, None);
            device.destroy_pipeline(self.pipeline, None);
            device.destroy_shader_module(self.shader, None);
            device.destroy_pipeline_layout(self.layout, None);
            self.set_layouts.iter().for_each(|&layout| device.destroy_descriptor_set_layout(layout, None));
            self.buffers.iter().for_each(|&buffer| device.destroy_buffer(buffer, None));
            self.memory.iter().for_each(|&memory| device.free_memory(memory, None));
        }
    }
}
