//! The steps that fill buffers and bind them.

use sxir_grammar::syntax::{Args, Form};
use sxir_grammar::{Diagnostic, Module, Pointer, Shape, Span, count};
use sxir_interp::Buffer;

use super::series::Series;
use super::store::{Data, Slot};
use super::subject::{Kind, Subject};
use super::values::Values;
use super::{Errors, Event, Mode, Session};
use crate::formats::element_dimensions;
use crate::memory::allocate;

/// Memory that is about to be made, and whose size its values will decide.
struct Wanted<'a> {
    module: &'a Module,
    pointer: Pointer,
    name: &'a str,
}

impl Wanted<'_> {
    fn shape(&self, length: u64) -> Shape {
        Shape::of(self.module, self.pointer.pointee, self.pointer.layout, length)
    }

    /// The shape in which it holds exactly `amount` of whatever `measure` counts.
    fn fitting(
        &self,
        amount: u64,
        (measure, unit): (fn(&Shape) -> u64, &str),
        span: Span,
    ) -> Result<Shape, Diagnostic> {
        let each = measure(&self.shape(2)) - measure(&self.shape(1));
        let fixed = measure(&self.shape(1)) - each;
        let wanted = match amount.checked_sub(fixed) {
            Some(0) if fixed > 0 => return Ok(self.shape(0)),
            Some(rest) if each > 0 && rest > 0 && rest % each == 0 => return Ok(self.shape(rest / each)),
            _ if each == 0 => fixed.to_string(),
            _ if fixed == 0 && amount == 0 => "at least one element".to_owned(),
            _ if fixed == 0 => format!("a multiple of {each}"),
            _ => format!("{fixed}, and then {each} for each element"),
        };
        let (found, ty) = (count(amount, unit), self.module.describe(self.pointer.pointee));
        Err(Diagnostic::at(span, format!("found {found}, wanted {wanted} for `{}`, {ty}", self.name)))
    }
}

/// Writes a series over the first scalars of the shape at `start`.
pub(super) fn write(
    buffer: &mut Buffer,
    start: u64,
    shape: &Shape,
    series: &Series,
) -> Result<(), Diagnostic> {
    series.each_run((shape, start), 0, |run, values| buffer.set_run(run, values))
}

/// A new buffer of a shape, from a series that fills it.
pub(super) fn filled(shape: &Shape, mut series: Series) -> Result<Buffer, Diagnostic> {
    if let Some(buffer) = series.take_buffer(shape)? {
        return Ok(buffer);
    }
    let mut buffer = allocate(shape.size())?;
    if !series.is_all_zeros() {
        write(&mut buffer, 0, shape, &series)?;
    }
    Ok(buffer)
}

impl Session {
    pub(super) fn data(&mut self, form: &Form, name: &Form, items: Vec<&Form>) -> Result<(), Errors> {
        let (subject, module) = (self.subject(name)?, self.state.module.clone());
        if self.options.mode == Mode::Verify {
            return Ok(());
        }
        self.take_addresses(&items)?;
        let is_borrowed = !subject.window.is_whole() || self.state.data.is_own(&subject.window.key);
        let scalars = match subject.kind {
            Kind::Global(slot) if !is_borrowed && module.global_pointer(slot.global).handle().is_none() => {
                let (pointer, name) = (module.global_pointer(slot.global), &module.globals[slot.global].name);
                let (shape, buffer) = self.make(&Wanted { module: &module, pointer, name }, form, &items)?;
                let scalars = shape.scalar_count();
                self.state
                    .data
                    .buffers
                    .insert(subject.window.key, Data::new(buffer, shape, Some(name)).into());
                scalars
            }
            Kind::Field(slot, field) if !is_borrowed => {
                self.fill_field(&subject, (slot, field), form, &items)?
            }
            _ => self.overwrite(&subject, form, &items)?,
        };
        self.events.push(Event::Noted(format!("`{}` has {}", subject.name, count(scalars, "scalar"))));
        Ok(())
    }

    pub(super) fn memory(&mut self, form: &Form, mut args: Args) -> Result<(), Errors> {
        let name = args.symbol("a name")?;
        let ((module, pointer), items) =
            (self.memory_type(args.next("a type")?, args.option("layout"))?, args.rest());
        let wanted = Wanted { module: &module, pointer, name };
        let (shape, buffer) = match self.options.mode {
            Mode::Verify => (wanted.shape(0), Buffer::default()),
            _ => self.take_addresses(&items).and_then(|()| self.make(&wanted, form, &items))?,
        };
        self.events.push(Event::Noted(format!("`{name}` has {}", count(shape.scalar_count(), "scalar"))));
        self.state.data.buffers.insert(name.to_owned(), Data::new(buffer, shape, None).into());
        Ok(())
    }

    fn make(&self, wanted: &Wanted, form: &Form, items: &[&Form]) -> Result<(Shape, Buffer), Diagnostic> {
        let mut buffer = match Values::read(items, wanted.name, self)? {
            Values::Raw(buffer) => buffer,
            values => {
                let series = values.into_series(form.span)?;
                let shape = wanted
                    .fitting(series.len(), (Shape::scalar_count, "scalar"), form.span)
                    .or_else(|miscount| {
                        // A file of the wrong shape explains a wrong count.
                        series.check_dimensions(&element_dimensions(&wanted.shape(1)), 0).and(Err(miscount))
                    })?;
                return filled(&shape, series).map(|buffer| (shape, buffer));
            }
        };
        // A struct's file may well end with its padding.
        let Wanted { module, pointer, .. } = wanted;
        let is_padded = wanted.shape(0) == wanted.shape(1)
            && buffer.bytes().len() as u64 == module.size(pointer.pointee, pointer.layout);
        let size = if is_padded { wanted.shape(0).size() } else { buffer.bytes().len() as u64 };
        let shape = wanted.fitting(size, (Shape::size, "byte"), items[0].span)?;
        buffer.keep(0..size as usize);
        Ok((shape, buffer))
    }

    /// One field of a global. Its runtime array grows or shrinks to fit.
    fn fill_field(
        &mut self,
        subject: &Subject,
        (slot, field): (Slot, usize),
        form: &Form,
        items: &[&Form],
    ) -> Result<u64, Diagnostic> {
        let module = self.state.module.clone();
        let (pointer, name) = (module.global_pointer(slot.global), &module.globals[slot.global].name);
        let (wanted, series) =
            (Wanted { module: &module, pointer, name }, Series::read(items, &subject.name, self)?);
        let (old, member) = (
            self.state.data.get(&module, slot).ok(),
            module.member(pointer.pointee, pointer.layout, field as u32),
        );
        let own = Wanted {
            pointer: Pointer { pointee: member.ty, layout: member.layout, ..pointer },
            name: &subject.name,
            ..wanted
        };
        let own = own.fitting(series.len(), (Shape::scalar_count, "scalar"), form.span)?;
        let shape = match (&own, old) {
            (&Shape::Repeat { count, .. }, _) if module.is_runtime_array(member.ty) => wanted.shape(count),
            (_, old) => old.map_or_else(|| wanted.shape(0), |old| old.shape.clone()),
        };
        let Shape::Struct(fields) = &shape else { unreachable!("only a struct has fields") };
        // What a kernel can write starts as zeros, as a whole buffer would.
        let must_be_given = fields
            .iter()
            .filter(|(.., own)| pointer.read_only || own.scalar_count() == 0)
            .map(|(name, ..)| name.clone());
        let mut unset = old.map_or_else(|| must_be_given.collect(), |old| old.unset.clone());
        unset.retain(|name| *name != fields[field].0);
        let mut buffer = allocate(shape.size())?;
        buffer
            .bytes_mut()
            .iter_mut()
            .zip(old.map_or(&[][..], |old| old.buffer.bytes()))
            .for_each(|(byte, &kept)| *byte = kept);
        write(&mut buffer, member.offset, &own, &series)?;
        self.state.data.buffers.insert(
            subject.window.key.clone(),
            Data { unset, ..Data::new(buffer, shape, Some(name)) }.into(),
        );
        Ok(own.scalar_count())
    }

    /// New values for memory that is there already, and keeps its size.
    fn overwrite(&mut self, subject: &Subject, form: &Form, items: &[&Form]) -> Result<u64, Diagnostic> {
        let (start, shape) = self.extent(subject)?;
        let series = Series::read(items, &subject.name, self)?;
        let (found, held) = (series.len(), shape.scalar_count());
        if found > held || found < held && !matches!(subject.kind, Kind::Typed(..)) {
            return Err(Diagnostic::at(
                form.span,
                format!("found {}, but `{}` has {held}", count(found, "scalar"), subject.name),
            ));
        }
        // A value that does not fit must not leave the buffer half changed.
        series.each_run((&shape, 0), 0, |_, _| {})?;
        self.state.data.forget_elsewhere(&subject.window.key);
        write(self.state.data.get_mut(&subject.window.key), start, &shape, &series).map(|()| found)
    }

    /// Gives a number to each buffer whose address is among some values.
    pub(super) fn take_addresses(&mut self, items: &[&Form]) -> Result<(), Diagnostic> {
        for item in items {
            let (Some("address-of"), [subject, ..]) = (item.head(), item.tail()) else {
                self.take_addresses(&Vec::from_iter(item.as_list().unwrap_or_default()))?;
                continue;
            };
            let (key, addressed) = (self.subject(subject)?.window.key, &mut self.state.data.addressed);
            if addressed.len() > usize::from(u16::MAX) {
                return Err(Diagnostic::at(
                    item.span,
                    format!("more than {} buffers have addresses", u16::MAX),
                ));
            }
            addressed.extend((!addressed.contains(&key)).then_some(key));
        }
        Ok(())
    }

    pub(super) fn bind(&mut self, mut args: Args) -> Result<(), Errors> {
        let (slot, other) = (self.slot(args.next("a global's name")?)?, args.next("a buffer")?);
        args.end()?;
        let Subject { window, kind: Kind::Own | Kind::Global(_), .. } = self.subject(other)? else {
            return Err(other.unwanted("a buffer, or a view of one with no type").into());
        };
        self.state.data.bound.insert(slot.key(&self.state.module), window);
        Ok(())
    }
}
