//! A type with its layout worked out: all that is needed to find, name and print a buffer's scalars.

use std::fmt::Write;
use std::ops::Range;

use crate::{GlobalId, Layout, Module, Scalar, TexelFormat, Ty};

/// Unlike a [`Ty`], it stands on its own, so data outlives the module that it was made for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shape {
    Scalar(Scalar),
    /// A vector, matrix or array.
    Repeat {
        count: u64,
        stride: u64,
        element: Box<Shape>,
        is_vector: bool,
    },
    Struct(Vec<(String, u64, Shape)>),
}

/// Some of a shape's scalars that have one type, and are evenly spaced both in order and in memory.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub ty: Scalar,
    pub count: usize,
    pub ordinal: u64,
    pub step: u64,
    pub offset: usize,
    pub stride: usize,
}

impl Run {
    /// The most scalars in one, so that it stays in the cache.
    pub const LONGEST: usize = 1024;

    fn among(self, ordinals: &Range<u64>) -> Option<Self> {
        let below = |end: u64| end.saturating_sub(self.ordinal).div_ceil(self.step).min(self.count as u64);
        let (skipped, end) = (below(ordinals.start), below(ordinals.end));
        let (ordinal, offset) =
            (self.ordinal + skipped * self.step, self.offset + skipped as usize * self.stride);
        (skipped < end).then(|| Self { count: (end - skipped) as usize, ordinal, offset, ..self })
    }
}

impl Shape {
    /// The shape of `ty`, with `runtime_length` elements in its runtime array if it has one.
    pub fn of(module: &Module, ty: Ty, layout: Layout, runtime_length: u64) -> Self {
        let inner = |ty, layout| Self::of(module, ty, layout, runtime_length);
        match ty {
            Ty::Scalar(scalar) => Self::Scalar(scalar),
            Ty::Struct(id) => {
                let fields = module.structs[id].fields.iter().zip(module.fields(ty, layout));
                Self::Struct(
                    fields
                        .map(|((name, _), at)| (name.clone(), at.offset, inner(at.ty, at.layout)))
                        .collect(),
                )
            }
            Ty::Vector(..) | Ty::Matrix(..) | Ty::Array(_) => {
                let second = module.member(ty, layout, 1);
                Self::Repeat {
                    count: module.member_count(ty).map_or(runtime_length, u64::from),
                    stride: second.offset,
                    element: Box::new(inner(second.ty, second.layout)),
                    is_vector: matches!(ty, Ty::Vector(..)),
                }
            }
            Ty::Pointer(_) | Ty::Handle(_) => panic!("memory holds only scalars"),
        }
    }

    /// The shape of a global whose buffer has `size` bytes.
    pub fn of_buffer(module: &Module, global: GlobalId, size: u64) -> Self {
        let pointer = module.global_pointer(global);
        Self::filling(module, pointer.pointee, pointer.layout, size)
    }

    /// The shape of `ty`, with as many elements in its runtime array as `size` bytes hold.
    pub fn filling(module: &Module, ty: Ty, layout: Layout, size: u64) -> Self {
        let with = |length| Self::of(module, ty, layout, length);
        match with(2).size() - with(1).size() {
            0 => with(0),
            stride => with((size + stride).saturating_sub(with(1).size()) / stride),
        }
    }

    /// So many texels, one after another.
    pub fn of_texels(format: TexelFormat, count: u64) -> Self {
        let element = Box::new(Self::of(&Module::default(), format.stored(), Layout::Scalar, 0));
        Self::Repeat { count, stride: format.bytes().into(), element, is_vector: false }
    }

    /// The fields and elements of it that lie wholly in the first `size` bytes.
    pub fn within(&self, size: u64) -> Self {
        match self {
            _ if self.end(false) <= size => self.clone(),
            Self::Scalar(_) => Self::Struct(Vec::new()),
            &Self::Repeat { stride, ref element, is_vector, .. } => {
                let count = size.checked_sub(element.end(false)).map_or(0, |room| room / stride + 1);
                Self::Repeat { count, stride, element: element.clone(), is_vector }
            }
            Self::Struct(fields) => {
                let begun = fields.iter().filter(|&&(_, offset, _)| offset < size);
                Self::Struct(
                    begun
                        .map(|(name, offset, field)| (name.clone(), *offset, field.within(size - offset)))
                        .collect(),
                )
            }
        }
    }

    pub fn scalar_count(&self) -> u64 {
        match self {
            Self::Scalar(_) => 1,
            Self::Repeat { count, element, .. } => count.saturating_mul(element.scalar_count()),
            Self::Struct(fields) => {
                fields.iter().map(|(.., field)| field.scalar_count()).fold(0, u64::saturating_add)
            }
        }
    }

    /// The bytes of a buffer of this shape. An array's last element has its whole stride.
    pub fn size(&self) -> u64 {
        self.end(true)
    }

    fn end(&self, is_padded: bool) -> u64 {
        match self {
            Self::Scalar(scalar) => scalar.bytes().into(),
            Self::Repeat { count: 0, .. } => 0,
            Self::Repeat { count, stride, element, .. } => {
                let last = element.end(false).max(if is_padded { *stride } else { 0 });
                stride.saturating_mul(count - 1).saturating_add(last)
            }
            Self::Struct(fields) => fields
                .iter()
                .map(|(_, offset, field)| offset.saturating_add(field.end(is_padded)))
                .max()
                .unwrap_or(0),
        }
    }

    /// Calls `visit` with each scalar's type and byte offset, in order, until it fails.
    pub fn try_each<E>(
        &self,
        base: u64,
        visit: &mut impl FnMut(Scalar, usize) -> Result<(), E>,
    ) -> Result<(), E> {
        match self {
            Self::Scalar(scalar) => visit(*scalar, base as usize),
            Self::Repeat { count, stride, element, .. } => match **element {
                Self::Scalar(scalar) => {
                    (0..*count).try_for_each(|index| visit(scalar, (base + index * stride) as usize))
                }
                _ => (0..*count).try_for_each(|index| element.try_each(base + index * stride, visit)),
            },
            Self::Struct(fields) => {
                fields.iter().try_for_each(|(_, offset, field)| field.try_each(base + offset, visit))
            }
        }
    }

    /// Calls `visit` with runs that hold each of these scalars once, until it fails. They are only roughly in order.
    pub fn try_runs<E>(
        &self,
        ordinals: Range<u64>,
        base: u64,
        visit: &mut impl FnMut(Run) -> Result<(), E>,
    ) -> Result<(), E> {
        self.runs_from((0, base), &ordinals, &mut |run| run.among(&ordinals).map_or(Ok(()), &mut *visit))
    }

    fn runs_from<E>(
        &self,
        (mut ordinal, base): (u64, u64),
        wanted: &Range<u64>,
        visit: &mut impl FnMut(Run) -> Result<(), E>,
    ) -> Result<(), E> {
        let (count, stride, element) = match self {
            &Self::Scalar(ty) => {
                return visit(Run {
                    ty,
                    count: 1,
                    ordinal,
                    step: 1,
                    offset: base as usize,
                    stride: ty.bytes() as usize,
                });
            }
            Self::Struct(fields) => {
                return fields.iter().try_for_each(|(_, offset, field)| {
                    let first = ordinal;
                    ordinal += field.scalar_count();
                    field.runs_from((first, base + offset), wanted, visit)
                });
            }
            Self::Repeat { count, stride, element, .. } => (*count, *stride, element),
        };
        let step = element.scalar_count().max(1);
        let mut touched = wanted.start.saturating_sub(ordinal) / step
            ..wanted.end.saturating_sub(ordinal).div_ceil(step).min(count);
        if step > 64 {
            return touched.try_for_each(|index| {
                element.runs_from((ordinal + index * step, base + index * stride), wanted, visit)
            });
        }
        touched.clone().step_by(Run::LONGEST).try_for_each(|index| {
            let (count, mut ordinal) =
                (Run::LONGEST.min((touched.end - index) as usize), ordinal + index * step);
            element.try_each(base + index * stride, &mut |ty, offset| {
                ordinal += 1;
                visit(Run { ty, count, ordinal: ordinal - 1, step, offset, stride: stride as usize })
            })
        })
    }

    /// The type of all its scalars, if they have one and there is no padding.
    pub fn packed(&self) -> Option<Scalar> {
        let ty = match self {
            &Self::Scalar(ty) => ty,
            Self::Repeat { stride, element, .. } => element.packed().filter(|_| *stride == element.size())?,
            Self::Struct(fields) => {
                let (ty, mut end) = (fields.first()?.2.packed()?, 0);
                let follows = |(_, offset, field): &(_, u64, Self)| {
                    std::mem::replace(&mut end, offset + field.size()) == *offset
                        && field.packed() == Some(ty)
                };
                fields.iter().all(follows).then_some(ty)?
            }
        };
        Some(ty)
    }

    pub fn each(&self, mut visit: impl FnMut(Scalar, usize)) {
        let Ok(()) = self.try_each::<std::convert::Infallible>(0, &mut |scalar, offset| {
            visit(scalar, offset);
            Ok(())
        });
    }

    /// The number of the scalar that holds this byte. It takes time in proportion to the shape.
    pub fn ordinal_at(&self, byte: u64) -> Option<u64> {
        let mut ordinal = 0;
        let search = self.try_each(0, &mut |ty, offset| match byte.checked_sub(offset as u64) {
            Some(inside) if inside < ty.bytes().into() => Err(ordinal),
            _ => {
                ordinal += 1;
                Ok(())
            }
        });
        search.err()
    }

    /// The way to scalar number `ordinal`, such as `[3].position.x`.
    pub fn path(&self, mut ordinal: u64) -> String {
        let mut path = String::new();
        let mut shape = self;
        loop {
            shape = match shape {
                Self::Scalar(_) => return path,
                Self::Repeat { element, is_vector, .. } => {
                    let each = element.scalar_count();
                    let _ = match is_vector {
                        true => write!(path, ".{}", crate::AXES[ordinal as usize]),
                        false => write!(path, "[{}]", ordinal / each),
                    };
                    ordinal %= each;
                    element
                }
                Self::Struct(fields) => {
                    let found =
                        fields.iter().find(|(.., field)| match ordinal.checked_sub(field.scalar_count()) {
                            Some(rest) => {
                                ordinal = rest;
                                false
                            }
                            None => true,
                        });
                    let (name, _, field) = found.expect("the scalar is inside the shape");
                    let _ = write!(path, ".{name}");
                    field
                }
            };
        }
    }
}
