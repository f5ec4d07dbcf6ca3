//! Edits to a dispatch's size and to its buffers.

use sxir_grammar::{Length, Module, Scalar, Shape, number};
use sxir_interp::Buffer;

use super::{Reducer, Specimen};

/// Scalars above which they are only cleared in stretches.
const MOST_SINGLY: usize = 256;

impl Reducer<'_> {
    pub(super) fn dispatch(&mut self) {
        for (is_size, axis) in
            [false, true].into_iter().flat_map(|is_size| [2, 1, 0].map(|axis| (is_size, axis)))
        {
            let now = |specimen: &Specimen| if is_size { specimen.case.module.workgroup_size(specimen.case.kernel) } else { specimen.case.groups }[axis];
            let choices = |count: u32| {
                [1, count.div_ceil(2), count - count / 4, count.saturating_sub(1)]
                    .into_iter()
                    .filter(move |fewer| (1..count).contains(fewer))
            };
            while choices(now(&self.best)).any(|count| {
                [false, true]
                    .into_iter()
                    .any(|keeps_last| self.attempt(|own| own.resized(is_size, axis, count, keeps_last)))
            }) {}
        }
    }

    /// An array with an element for each invocation keeps those of the first that are left, or of the last.
    fn resized(&self, is_size: bool, axis: usize, count: u32, keeps_last: bool) -> Option<Specimen> {
        let mut specimen = self.best.clone();
        if is_size {
            let mut module =
                Module::clone(specimen.case.original.is_none().then_some(&specimen.case.module)?);
            module.funcs[specimen.case.kernel].entry.as_mut()?.workgroup[axis] = Length::Fixed(count);
            specimen = self.after(&module)?;
        } else {
            specimen.case.groups[axis] = count;
        }
        let (before, after) = (self.best.invocations(), specimen.invocations());
        for (buffer, shape) in self.best.whole_buffers() {
            if let Shape::Repeat { count, stride, .. } = shape
                && count == before
                && self.best.is_unsized(buffer)
            {
                let start = if keeps_last { before - after } else { 0 } * stride;
                specimen.inputs[buffer] = Buffer::from(
                    self.best.inputs[buffer]
                        .bytes()
                        .get(start as usize..(start + after * stride) as usize)?,
                );
            }
        }
        Some(specimen)
    }

    pub(super) fn data(&mut self) {
        for (buffer, _) in self.best.whole_buffers() {
            while self.best.is_unsized(buffer) && self.attempt(|reducer| reducer.halved(buffer)) {}
        }
        for (buffer, shape) in self.best.whole_buffers() {
            let mut places: Vec<(Scalar, usize)> = Vec::new();
            shape.each(|ty, byte| places.push((ty, byte)));
            for simple in [0.0, 1.0] {
                self.stretches(
                    |_| places.len(),
                    places.len().div_ceil(MOST_SINGLY).max(1),
                    |reducer, stretch| {
                        let mut specimen = reducer.best.clone();
                        let uncleared = places[stretch]
                            .iter()
                            .filter(|&&(ty, byte)| reducer.best.inputs[buffer].get(ty, byte) != 0);
                        uncleared.for_each(|&(ty, byte)| {
                            specimen.inputs[buffer].set(ty, byte, number::from_f64(ty, simple))
                        });
                        Some(specimen)
                    },
                );
            }
        }
    }

    fn halved(&self, buffer: usize) -> Option<Specimen> {
        let (mut specimen, bytes) = (self.best.clone(), self.best.inputs[buffer].bytes());
        specimen.inputs[buffer] = Buffer::from(&bytes[..bytes.len() / 2]);
        let size = specimen.whole_buffers().into_iter().find(|&(own, _)| own == buffer)?.1.size() as usize;
        specimen.inputs[buffer] = Buffer::from(bytes.get(..size).filter(|_| size > 0)?);
        Some(specimen)
    }
}

impl Specimen {
    /// Each buffer that some global sees all of, with its shape there.
    fn whole_buffers(&self) -> Vec<(usize, Shape)> {
        let whole = self.case.bindings.iter().filter_map(|bound| {
            let view = bound.view.filter(|view| view.offset == 0 && view.size.is_none())?;
            let size = view.bytes(&self.inputs).len() as u64;
            Some((
                view.buffer,
                view.texels.map_or_else(
                    || Shape::of_buffer(&self.case.module, bound.global, size).within(size),
                    |texels| texels.shape(),
                ),
            ))
        });
        whole.collect()
    }

    /// Whether every global that has it takes its length from it.
    fn is_unsized(&self, buffer: usize) -> bool {
        let module = &self.case.module;
        let mut own =
            self.case.bindings.iter().filter(|bound| bound.view.is_some_and(|view| view.buffer == buffer));
        own.all(|bound| {
            module.contains(module.global_pointer(bound.global).pointee, &|ty| module.is_runtime_array(ty))
        })
    }
}
