//! What the host supplies, and the ways to it: a binding, a `pick` among several, an address, a texel.
//!
//! Where the way depends on a value, each access becomes a switch with an arm for each buffer that it might
//! reach. So the engine and its checks only ever see accesses to a memory that is known.

use std::ops::Range;

use sxir_grammar::{GlobalId, Image, Imm, Inst, Layout, Memory, Scalar, Shape, Space};

use super::memory::{Accesses, Home, Place, Variable};
use super::{Compiler, Frame};
use crate::names::{Lay, Name};
use crate::program::{Access, Row};
use crate::recipe::reach;
use crate::{Addressed, Buffer, Dispatch, Sampler, View};

/// One buffer, image or sampler.
#[derive(Clone, Default)]
pub(super) struct Resource {
    /// The selector that leads to it.
    key: u64,
    pub view: View,
    size: u64,
    pub sampler: Sampler,
    /// Whether its buffer is smaller than its type, so that the type's bounds are not enough.
    is_short: bool,
    /// What every access to it has in common.
    pub way: Access,
}

/// The root of a pointer into one of some resources.
#[derive(Clone)]
pub(super) struct Host {
    choices: Range<usize>,
    /// The key of the one chosen, or else an address.
    selector: Row,
    route: Route,
}

#[derive(Clone)]
enum Route {
    Binding,
    Address {
        is_coherent: bool,
    },
    /// To the texel at this address of an image.
    Texel(Image, Vec<Row>),
}

impl Compiler<'_> {
    pub(super) fn address(&mut self, own: &Addressed, buffers: &[Buffer]) {
        self.resources.push(Resource {
            key: Addressed::address(own.number) >> 32,
            view: View { buffer: own.buffer, ..View::default() },
            size: buffers[own.buffer].bytes().len() as u64,
            is_short: true,
            way: Access { memory: own.buffer, name: self.names.len() as u32, ..Access::default() },
            ..Resource::default()
        });
        let layout = Lay::Bytes(0, own.shape.clone());
        self.names.push(Name {
            text: own.name.clone(),
            kind: Some(Memory::Buffer),
            is_unshared: false,
            layout,
        });
    }

    pub(super) fn bind(&mut self, dispatch: &Dispatch, id: GlobalId, buffers: &[Buffer]) -> Host {
        let (pointer, first) = (self.module.global_pointer(id), self.resources.len());
        let least = pointer.handle().map_or_else(|| Shape::of_buffer(self.module, id, 0).size(), |_| 0);
        let global = &self.module.globals[id];
        for (bound, key) in dispatch.bound(id).zip(0..) {
            let view = bound.view.unwrap_or_default();
            let size = bound.view.map_or(0, |view| view.range(buffers).end - view.offset);
            let way = Access {
                memory: view.buffer,
                name: self.names.len() as u32,
                is_cached: pointer.space != Space::Buffer && !pointer.is_writable(),
                is_coherent: (global.coherent || global.volatile) && !global.has_incoherent_accesses,
                ..Access::default()
            };
            let sampler = bound.sampler.unwrap_or_default();
            self.resources.push(Resource { key, view, size, sampler, is_short: size < least, way });
            let (kind, layout) = match (pointer.handle(), view.texels) {
                (None, _) => {
                    (Memory::Buffer, Lay::Bytes(view.offset, Shape::of_buffer(self.module, id, size)))
                }
                (Some(_), Some(texels)) => (Memory::Image, Lay::Texels(texels)),
                (Some(_), None) => continue,
            };
            let text =
                if pointer.count.is_some() { format!("{}[{key}]", global.name) } else { global.name.clone() };
            self.names.push(Name { text, kind: Some(kind), is_unshared: global.unshared, layout });
        }
        Host {
            choices: first..self.resources.len(),
            selector: self.constant(Scalar::U32, 0),
            route: Route::Binding,
        }
    }

    /// The buffer and its bytes, if the way is through a binding that has only one.
    pub(super) fn only_view(&self, host: &Host) -> Option<(usize, Range<u64>)> {
        let (Route::Binding, [Resource { view, size, .. }]) =
            (&host.route, &self.resources[host.choices.clone()])
        else {
            return None;
        };
        Some((view.buffer, view.offset..view.offset + size))
    }

    pub(super) fn host(&self, place: &Place) -> Host {
        let Home::Host(host) = &self.roots[place.root].home else { unreachable!("the host supplies it") };
        host.clone()
    }

    /// The result of a `pick`, a `deref` or a `texel`.
    pub(super) fn route(&mut self, frame: &Frame, inst: &Inst) -> Place {
        let (module, last) = (self.module, inst.operands.len() - 1);
        let rows = self.scalars(frame, &inst.operands[last..]);
        let (name, host) = if let Imm::Deref(_, is_volatile) = inst.imm {
            // The importer makes a `deref` volatile if the access through it is coherent.
            let route = Route::Address { is_coherent: is_volatile && !module.has_incoherent_volatile_derefs };
            ("an address".to_owned(), Host { choices: 0..self.addressed, selector: rows[0], route })
        } else {
            let place = self.place(frame, inst.operands[0]);
            let (name, mut host) = (self.roots[place.root].name.clone(), self.host(&place));
            if let Some(image) = module.image(module.ty(frame.body, inst.operands[0])) {
                host.route = Route::Texel(image, rows);
            } else {
                self.bounds(rows[0], host.choices.len() as u32, &format!("`{name}`"));
                host.selector = rows[0];
            }
            (name, host)
        };
        self.root(
            &name,
            Variable::Local(self.site),
            Home::Host(host),
            module.pointer_of(frame.body, inst.result()),
        )
    }

    /// Has `arm` give `results` for whichever resource each lane has chosen.
    pub(super) fn each_choice(
        &mut self,
        host: &Host,
        results: &[Scalar],
        mut arm: impl FnMut(&mut Self, &Resource) -> Vec<Row>,
    ) -> Vec<Row> {
        let choices = self.resources[host.choices.clone()].to_vec();
        let keys = Vec::from_iter(choices.iter().map(|choice| choice.key));
        self.choose(host.selector, &keys, results, |compiler, index| arm(compiler, &choices[index]))
    }

    pub(super) fn array_length(&mut self, place: &Place) -> Vec<Row> {
        let stride = self.module.stride(place.ty, place.layout);
        self.each_choice(&self.host(place), &[Scalar::U32], |compiler, resource| {
            vec![compiler.constant(Scalar::U32, resource.elements(place.offset, stride).into())]
        })
    }

    pub(super) fn touch_host(
        &mut self,
        host: &Host,
        place: &Place,
        results: &[Scalar],
        touch: impl Fn(&mut Self, Accesses) -> Vec<Row>,
    ) -> Vec<Row> {
        let (host, place) = match host.route {
            Route::Address { .. } => &self.resolve(host, place),
            Route::Binding | Route::Texel(..) => &(host.clone(), place.clone()),
        };
        self.each_choice(host, results, |compiler, resource| {
            let mut indices = place.indices.clone();
            if let Route::Texel(image, address) = &host.route {
                indices.push((compiler.texel_number(*image, resource, address), 4));
            }
            if let Some((index, offset, stride)) = place.unchecked {
                let what = format!("`{}`", compiler.roots[place.root].name);
                compiler.bounds(index, resource.elements(offset, stride), &what);
            }
            let mut offsets = Vec::new();
            Shape::of(compiler.module, place.ty, place.layout, 0)
                .each(|ty, offset| offsets.push((ty, resource.view.offset + place.offset + offset as u64)));

            let way = match host.route {
                Route::Address { is_coherent } => Access { is_coherent, ..resource.way },
                Route::Binding | Route::Texel(..) => resource.way,
            };
            let (index, accesses) = compiler.accesses(way, &indices, offsets);
            let end =
                accesses.iter().map(|(ty, access)| u64::from(access.offset) + u64::from(ty.bytes())).max();
            if let Some(end) = end.filter(|_| resource.is_short) {
                let inside =
                    reach::inside(accesses[0].1.scale.into(), end - resource.view.offset, resource.size);
                compiler.follow(&inside, &[index]);
            }
            touch(compiler, (index, accesses))
        })
    }

    /// A path from an address, as a choice among the buffers that have addresses and an index into it.
    fn resolve(&mut self, host: &Host, place: &Place) -> (Host, Place) {
        let (indices, strides): (Vec<Row>, Vec<u64>) = place.indices.iter().copied().unzip();
        let inputs = [vec![host.selector], indices].concat();
        let types = Vec::from_iter(inputs.iter().map(|&row| self.ty(row)));
        let keys = Vec::from_iter(self.resources[host.choices.clone()].iter().map(|choice| choice.key));
        let halves = self.follow(&reach::split_address(&types, place.offset, &strides, &keys), &inputs);
        let alignment = self.module.alignment(place.ty, Layout::Scalar);
        let unit = self.follow(&reach::aligned(alignment as u32), &halves[1..])[0];
        let mut place = place.clone();
        (place.offset, place.indices, place.unchecked) = (0, vec![(unit, alignment)], None);
        (Host { selector: halves[0], ..host.clone() }, place)
    }
}

impl Resource {
    /// The length of a runtime array that starts at `offset`.
    fn elements(&self, offset: u64, stride: u64) -> u32 {
        self.size.saturating_sub(offset).checked_div(stride).unwrap_or(0) as u32
    }
}
