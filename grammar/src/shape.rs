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

    /// The same, for only some of the scalars.
    pub fn try_range<E>(
        &self,
        range: Range<u64>,
        base: u64,
        visit: &mut impl FnMut(Scalar, usize) -> Result<(), E>,
    ) -> Result<(), E> {
        if range.start == 0 && range.end >= self.scalar_count() {
            return self.try_each(base, visit);
        }
        let after = |skipped: u64| range.start.saturating_sub(skipped)..range.end.saturating_sub(skipped);
        match self {
            Self::Scalar(_) => Ok(()),
            Self::Repeat { count, stride, element, .. } => {
                let each = element.scalar_count().max(1);
                let mut touched = range.start / each..range.end.div_ceil(each).min(*count);
                touched.try_for_each(|index| {
                    element.try_range(after(index * each), base + index * stride, visit)
                })
            }
            Self::Struct(fields) => {
                let visited = fields.iter().try_fold(0, |skipped, (_, offset, field)| {
                    field
                        .try_range(after(skipped), base + offset, visit)
                        .map(|()| skipped + field.scalar_count())
                });
                visited.map(drop)
            }
        }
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
