//! The buffers that a script has filled. They belong to names, so they outlive a change to the module.

use std::collections::HashMap;

use sxir_grammar::syntax::{Args, Form};
use sxir_grammar::{Diagnostic, GlobalId, Module, Shape, Span, count, limits};
use sxir_interp::Buffer;

use super::series::Series;
use super::{Errors, Event, Mode, Session};
use crate::files;

#[derive(Default)]
pub(super) struct Store {
    buffers: HashMap<String, Data>,
    /// Names that have been bound to another's buffer.
    bound: HashMap<String, String>,
}

struct Data {
    buffer: Buffer,
    /// The global that it was made for, and that global's shape at the time.
    owner: String,
    shape: Shape,
}

impl Store {
    /// The name under which a global's buffer is kept. Globals with one binding have one buffer.
    pub fn key<'a>(&'a self, module: &'a Module, global: GlobalId) -> &'a String {
        let own = first_with_binding(module, global);
        self.bound.get(own).unwrap_or(own)
    }

    fn get(&self, module: &Module, global: GlobalId) -> Result<&Buffer, Diagnostic> {
        let name = &module.globals[global].name;
        let Some(data) = self.buffers.get(self.key(module, global)) else {
            let example = if is_sized(module, global) { "1 2 3" } else { "(zeros 1000)" };
            return Err(Diagnostic::new(format!("`{name}` has no data"))
                .note(format!("give it some first, as in `(data {name} {example})`")));
        };
        match module.global_named(&data.owner) {
            Some(owner)
                if Shape::of_buffer(module, owner, data.buffer.bytes().len() as u64) != data.shape =>
            {
                let error = Diagnostic::new(format!(
                    "the type of `{}` has changed since it was given its data",
                    data.owner
                ));
                Err(error.note(format!("fill it again with `(data {} ...)`", data.owner)))
            }
            _ => Ok(&data.buffer),
        }
    }

    fn put(&mut self, module: &Module, global: GlobalId, buffer: Buffer) {
        let (owner, shape) = (
            module.globals[global].name.clone(),
            Shape::of_buffer(module, global, buffer.bytes().len() as u64),
        );
        self.buffers.insert(self.key(module, global).clone(), Data { buffer, owner, shape });
    }

    /// Checks that a global has its buffer. One that can be written, and has a fixed size, starts as zeros.
    pub fn prepare(&mut self, module: &Module, global: GlobalId) -> Result<(), Diagnostic> {
        if !self.buffers.contains_key(self.key(module, global))
            && is_sized(module, global)
            && !module.global_pointer(global).read_only
        {
            self.put(module, global, allocate(Shape::of_buffer(module, global, 0).size())?);
        }
        self.get(module, global).map(drop)
    }

    pub fn get_mut(&mut self, key: &str) -> &mut Buffer {
        &mut self.buffers.get_mut(key).expect("the buffer has been prepared").buffer
    }
}

fn first_with_binding(module: &Module, global: GlobalId) -> &String {
    let own = &module.globals[global];
    &module
        .globals
        .values()
        .find(|other| own.binding.is_some() && other.binding == own.binding)
        .unwrap_or(own)
        .name
}

fn is_sized(module: &Module, global: GlobalId) -> bool {
    !module.contains(module.global_pointer(global).pointee, &|ty| module.is_runtime_array(ty))
}

/// Refuses memory that the system would promise and then not have.
pub(super) fn ensure_room(bytes: u64) -> Result<(), Diagnostic> {
    const ALWAYS_THERE: u64 = 64 << 20;
    if bytes <= ALWAYS_THERE {
        return Ok(());
    }
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    let free = system
        .cgroup_limits()
        .map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss))
        .min(system.available_memory());
    if bytes > free && sysinfo::IS_SUPPORTED_SYSTEM {
        return Err(Diagnostic::new(format!(
            "this needs {} MiB of memory, but only {} MiB are free",
            bytes >> 20,
            free >> 20
        ))
        .unsupported());
    }
    Ok(())
}

fn allocate(bytes: u64) -> Result<Buffer, Diagnostic> {
    if bytes > limits::BUFFER_BYTES {
        return Err(Diagnostic::new(format!(
            "this would take {} MiB; a buffer holds at most {} MiB",
            bytes >> 20,
            limits::BUFFER_BYTES >> 20
        )));
    }
    ensure_room(bytes)?;
    Buffer::zeroed(bytes as usize)
        .ok_or_else(|| Diagnostic::new(format!("there is no room for {} MiB", bytes >> 20)).unsupported())
}

/// The shape in which `global` holds exactly `amount` of whatever `measure` counts.
fn fitting(
    module: &Module,
    global: GlobalId,
    amount: u64,
    (measure, unit): (fn(&Shape) -> u64, &str),
    span: Span,
) -> Result<Shape, Diagnostic> {
    let (pointer, name) = (module.global_pointer(global), &module.globals[global].name);
    let with = |length| Shape::of(module, pointer.pointee, pointer.layout, length);
    let each = measure(&with(2)) - measure(&with(1));
    let fixed = measure(&with(1)) - each;
    let wanted = match amount.checked_sub(fixed) {
        Some(0) if fixed > 0 => return Ok(with(0)),
        Some(rest) if each > 0 && rest > 0 && rest % each == 0 => return Ok(with(rest / each)),
        _ if each == 0 => fixed.to_string(),
        _ if fixed == 0 && amount == 0 => "at least one element".to_owned(),
        _ if fixed == 0 => format!("a multiple of {each}"),
        _ => format!("{fixed}, and then {each} for each element"),
    };
    let message = format!(
        "found {}, wanted {wanted} for `{name}`, {}",
        count(amount, unit),
        module.describe(pointer.pointee)
    );
    Err(Diagnostic::at(span, message))
}

impl Session {
    pub(super) fn is_buffer(&self, form: &Form) -> bool {
        form.as_symbol().is_some() && self.host_global(form).is_ok()
    }

    /// The buffer, uniform or push constant that a form names.
    pub(super) fn host_global(&self, form: &Form) -> Result<GlobalId, Diagnostic> {
        let (module, name) = (self.module(), form.symbol("a buffer's name")?);
        let is_host = |id: &GlobalId| module.global_pointer(*id).space.is_host();
        match module.global_named(name) {
            Some(id) if is_host(&id) => Ok(id),
            Some(id) => Err(Diagnostic::at(
                form.span,
                format!(
                    "`{name}` is {} memory, which only a kernel can reach",
                    module.global_pointer(id).space
                ),
            )),
            None => {
                let known =
                    Vec::from_iter(module.globals.keys().filter(is_host).map(|id| &*module.globals[id].name));
                Err(Diagnostic::at(form.span, format!("no buffer is named `{name}`"))
                    .choices(name, known.into_iter()))
            }
        }
    }

    pub(super) fn buffer(&self, name: &Form) -> Result<(Shape, &Buffer), Diagnostic> {
        let global = self.host_global(name)?;
        let buffer = self.state.data.get(self.module(), global).map_err(|error| error.or_at(name.span))?;
        Ok((Shape::of_buffer(self.module(), global, buffer.bytes().len() as u64), buffer))
    }

    pub(super) fn data(&mut self, form: &Form, name: &Form, items: Vec<&Form>) -> Result<(), Errors> {
        let global = self.host_global(name)?;
        if self.options.mode == Mode::Verify {
            return Ok(());
        }
        let module = self.state.module.clone();
        let (shape, buffer) = match raw_file(&items) {
            Some(file) => {
                let bytes = files::read(&self.path(file), limits::BUFFER_BYTES)?;
                let pointer = module.global_pointer(global);
                // A struct's file may well end with its padding.
                let is_padded = is_sized(&module, global)
                    && bytes.len() as u64 == module.size(pointer.pointee, pointer.layout);
                let size =
                    if is_padded { Shape::of_buffer(&module, global, 0).size() } else { bytes.len() as u64 };
                let (shape, mut buffer) =
                    (fitting(&module, global, size, (Shape::size, "byte"), items[0].span)?, allocate(size)?);
                buffer.bytes_mut().iter_mut().zip(bytes).for_each(|(byte, read)| *byte = read);
                (shape, buffer)
            }
            None => {
                let series = Series::read(&items, &|written| self.path(written))?;
                let shape =
                    fitting(&module, global, series.len(), (Shape::scalar_count, "scalar"), form.span)?;
                series.check_names(&shape, 0)?;
                let (mut buffer, mut values) = (allocate(shape.size())?, series.cursor());
                let to_fill = 0..if series.is_all_zeros() { 0 } else { series.len() };
                shape.try_range(to_fill, 0, &mut |ty, offset| {
                    values.next(ty).map(|bits| buffer.set(ty, offset, bits))
                })?;
                (shape, buffer)
            }
        };
        self.state.data.put(&module, global, buffer);
        self.events.push(Event::Noted(format!(
            "`{}` has {}",
            module.globals[global].name,
            count(shape.scalar_count(), "scalar")
        )));
        Ok(())
    }

    pub(super) fn bind(&mut self, mut args: Args) -> Result<(), Errors> {
        let names = [args.next("a buffer's name")?, args.next("another buffer's name")?];
        args.end()?;
        let (module, [new, old]) =
            (self.state.module.clone(), [self.host_global(names[0])?, self.host_global(names[1])?]);
        if let Some((global, name)) =
            [new, old].into_iter().zip(names).find(|&(global, _)| !module.globals[global].aliased)
        {
            let error = Diagnostic::at(
                name.span,
                format!("`{}` is not defined as `:aliased`", module.globals[global].name),
            );
            return Err(error
                .note("without that, a driver may assume that nothing else reaches its memory")
                .into());
        }
        let key = self.state.data.key(&module, old).clone();
        self.state.data.bound.insert(first_with_binding(&module, new).clone(), key);
        Ok(())
    }
}

/// The path, if the items are just one `(file ...)` that is not .npy.
fn raw_file<'f>(items: &[&'f Form]) -> Option<&'f str> {
    let [item] = items else { return None };
    let (Some("file"), [path]) = (item.head(), item.tail()) else { return None };
    path.as_string().filter(|path| !super::npy::has_extension(path))
}
