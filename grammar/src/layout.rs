//! Where the parts of a type lie in memory, by Vulkan's "Offset and Stride Assignment".
//!
//! Layout belongs to a pointer and never to a value, so one struct may be used under any layout.

use cranelift_entity::{EntityRef, entity_impl};

use crate::{Module, Ty};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Layout {
    Std140,
    Std430,
    Scalar,
    Explicit(ExplicitId),
}

impl Layout {
    pub const RULES: [(&str, Self); 3] =
        [("std140", Self::Std140), ("std430", Self::Std430), ("scalar", Self::Scalar)];
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ExplicitId(u32);
entity_impl!(ExplicitId, "layout");

/// One level of a layout that is spelt out. Inside it, a rule may take over again.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Explicit {
    /// Each field of a struct.
    Offsets(Vec<(u32, Layout)>),
    /// The distance between an array's elements, a matrix's columns or a vector's components.
    /// A row-major matrix is one whose columns are close together and whose components are far apart.
    Stride(u32, Layout),
}

/// A member of something in memory.
#[derive(Clone, Copy, Debug)]
pub struct Member {
    pub ty: Ty,
    pub layout: Layout,
    pub offset: u64,
}

impl Module {
    pub fn explicit_layout(&mut self, explicit: Explicit) -> Layout {
        Layout::Explicit(ExplicitId::new(self.layouts.insert_full(explicit).0))
    }

    pub fn explicit(&self, layout: Layout) -> Option<&Explicit> {
        let Layout::Explicit(id) = layout else { return None };
        Some(&self.layouts[id.index()])
    }

    /// Member `index` of a composite. For anything but a struct, member 1's offset is the stride.
    pub fn member(&self, ty: Ty, layout: Layout, index: u32) -> Member {
        if let Some(Explicit::Offsets(offsets)) = self.explicit(layout)
            && let Some(ty) = self.member_ty(ty, index)
        {
            let (offset, layout) = offsets[index as usize];
            return Member { ty, layout, offset: offset.into() };
        }
        if let Ty::Struct(_) = ty {
            return self.fields(ty, layout).nth(index as usize).expect("the field exists");
        }
        let member = self.member_ty(ty, index).expect("only composites have members");
        let (stride, layout) = match self.explicit(layout) {
            Some(&Explicit::Stride(stride, inner)) => (stride.into(), inner),
            Some(Explicit::Offsets(_)) => unreachable!("only a struct has offsets"),
            None if matches!(ty, Ty::Vector(..)) => (self.size(member, layout), layout),
            None => (round_up(self.size(member, layout), self.alignment(ty, layout)), layout),
        };
        Member { ty: member, layout, offset: stride.saturating_mul(index.into()) }
    }

    pub fn stride(&self, ty: Ty, layout: Layout) -> u64 {
        self.member(ty, layout, 1).offset
    }

    /// The fields of a struct, in order.
    pub fn fields(&self, ty: Ty, layout: Layout) -> impl Iterator<Item = Member> {
        self.sized_fields(ty, layout).map(|(field, _)| field)
    }

    /// Each field with where it ends.
    fn sized_fields(&self, ty: Ty, layout: Layout) -> impl Iterator<Item = (Member, u64)> {
        let mut end = 0;
        self.member_tys(ty).enumerate().map(move |(index, ty)| {
            let (offset, layout) = match self.explicit(layout) {
                Some(Explicit::Offsets(offsets)) => (offsets[index].0.into(), offsets[index].1),
                Some(Explicit::Stride(..)) => unreachable!("a struct has offsets"),
                None => (round_up(end, self.alignment(ty, layout)), layout),
            };
            end = self.size(ty, layout).saturating_add(offset);
            (Member { ty, layout, offset }, end)
        })
    }

    /// The bytes that `ty` takes, with any padding that a rule keeps after it. A runtime array takes none.
    pub fn size(&self, ty: Ty, layout: Layout) -> u64 {
        match ty {
            Ty::Scalar(scalar) => scalar.bytes().into(),
            Ty::Pointer(_) | Ty::Handle(_) => 0,
            Ty::Struct(_) => {
                let end = self.sized_fields(ty, layout).map(|(_, end)| end).max().unwrap_or(0);
                round_up(end, self.alignment(ty, layout))
            }
            Ty::Vector(..) | Ty::Matrix(..) | Ty::Array(_) => {
                let count = self.member_count(ty).unwrap_or(0);
                if self.explicit(layout).is_none() || count == 0 {
                    return self.member(ty, layout, count).offset;
                }
                let last = self.member(ty, layout, count - 1);
                last.offset.saturating_add(self.size(last.ty, last.layout))
            }
        }
    }

    /// What an offset of `ty` must be a multiple of. An explicit layout needs only its scalars aligned.
    pub fn alignment(&self, ty: Ty, layout: Layout) -> u64 {
        let inner = |member| self.alignment(member, layout);
        let natural = match ty {
            Ty::Scalar(scalar) => return scalar.bytes().into(),
            Ty::Pointer(_) | Ty::Handle(_) => return 1,
            Ty::Vector(length, scalar) => {
                let spread = matches!(layout, Layout::Std140 | Layout::Std430);
                return u64::from(scalar.bytes())
                    * if spread { length.next_power_of_two().into() } else { 1 };
            }
            Ty::Struct(_) => self.member_tys(ty).map(inner).max(),
            Ty::Matrix(..) | Ty::Array(_) => self.member_ty(ty, 0).map(inner),
        };
        natural.unwrap_or(1).max(if layout == Layout::Std140 { 16 } else { 1 })
    }
}

fn round_up(offset: u64, alignment: u64) -> u64 {
    offset.checked_next_multiple_of(alignment).unwrap_or(u64::MAX)
}
