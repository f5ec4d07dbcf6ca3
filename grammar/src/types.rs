//! Types. Scalars, vectors and matrices are plain values; the others are handles into a module.

use cranelift_entity::{EntityRef, entity_impl};

use crate::{ConstantId, Handle, Image, Layout, Module, Span, Usage, words};

words! {
    pub enum Scalar {
        Bool = "bool",
        I8 = "i8",
        U8 = "u8",
        I16 = "i16",
        U16 = "u16",
        I32 = "i32",
        U32 = "u32",
        I64 = "i64",
        U64 = "u64",
        F16 = "f16",
        F32 = "f32",
        F64 = "f64",
    }
}

impl Scalar {
    #[inline]
    pub fn bits(self) -> u32 {
        match self {
            Self::Bool => 1,
            Self::I8 | Self::U8 => 8,
            Self::I16 | Self::U16 | Self::F16 => 16,
            Self::I32 | Self::U32 | Self::F32 => 32,
            Self::I64 | Self::U64 | Self::F64 => 64,
        }
    }

    /// Its size in memory. A bool, which no buffer may hold, takes a word.
    #[inline]
    pub fn bytes(self) -> u32 {
        if self == Self::Bool { 4 } else { self.bits() / 8 }
    }

    #[inline]
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64)
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    pub fn is_integer(self) -> bool {
        !self.is_float() && self != Self::Bool
    }

    pub fn integer(bits: u32, signed: bool) -> Self {
        match (bits, signed) {
            (8, true) => Self::I8,
            (8, false) => Self::U8,
            (16, true) => Self::I16,
            (16, false) => Self::U16,
            (32, true) => Self::I32,
            (32, false) => Self::U32,
            (64, true) => Self::I64,
            (64, false) => Self::U64,
            _ => panic!("no integer type has {bits} bits"),
        }
    }

    /// The unsigned integer of the same width.
    pub fn unsigned(self) -> Self {
        Self::integer(self.bits(), false)
    }

    /// All ones in this type's width. Scalars are held in a `u64` with the bits above that zero.
    #[inline]
    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    #[inline]
    pub fn sign_bit(self) -> u64 {
        1 << (self.bits() - 1)
    }

    /// The number that an integer's `bits` stand for.
    #[inline]
    pub fn to_i128(self, bits: u64) -> i128 {
        let negative = self.is_signed() && bits & self.sign_bit() != 0;
        i128::from(bits) - if negative { 1 << self.bits() } else { 0 }
    }

    /// An integer type's least and greatest numbers.
    pub fn range(self) -> (i128, i128) {
        let least = if self.is_signed() { -i128::from(self.sign_bit()) } else { 0 };
        (least, least + i128::from(self.mask()))
    }

    /// A float type's stored significand bits, without the implied one.
    #[inline]
    pub fn fraction_bits(self) -> u32 {
        match self {
            Self::F16 => 10,
            Self::F32 => 23,
            Self::F64 => 52,
            _ => panic!("{self} is not a float"),
        }
    }

    /// The bits of a float type's positive infinity, which are also its exponent field.
    #[inline]
    pub fn infinity(self) -> u64 {
        (self.mask() >> 1) >> self.fraction_bits() << self.fraction_bits()
    }

    #[inline]
    pub fn is_nan(self, bits: u64) -> bool {
        self.is_float() && bits & !self.sign_bit() > self.infinity()
    }

    /// Whether two values are the same bit for bit, all NaNs being one class.
    #[inline]
    pub fn same(self, a: u64, b: u64) -> bool {
        a == b || self.is_nan(a) && self.is_nan(b)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ty {
    Scalar(Scalar),
    Vector(u8, Scalar),
    /// Columns, then rows.
    Matrix(u8, u8, Scalar),
    Array(ArrayId),
    Struct(StructId),
    Pointer(PointerId),
    /// Only ever what a pointer points to.
    Handle(Handle),
}

impl Ty {
    pub const BOOL: Self = Self::Scalar(Scalar::Bool);
    pub const I32: Self = Self::Scalar(Scalar::I32);
    pub const U32: Self = Self::Scalar(Scalar::U32);
    pub const U64: Self = Self::Scalar(Scalar::U64);
    pub const F32: Self = Self::Scalar(Scalar::F32);
    /// A ballot: one bit for each of up to 128 lanes.
    pub const BALLOT: Self = Self::Vector(4, Scalar::U32);

    /// The component type and count of a scalar or vector.
    pub fn components(self) -> Option<(Scalar, u8)> {
        match self {
            Self::Scalar(scalar) => Some((scalar, 1)),
            Self::Vector(length, scalar) => Some((scalar, length)),
            Self::Matrix(..) | Self::Array(_) | Self::Struct(_) | Self::Pointer(_) | Self::Handle(_) => None,
        }
    }

    /// A scalar for one component, else a vector.
    pub fn of(scalar: Scalar, components: u8) -> Self {
        if components == 1 { Self::Scalar(scalar) } else { Self::Vector(components, scalar) }
    }

    /// What a scalar, vector or matrix is made of.
    pub fn scalar(self) -> Option<Scalar> {
        match self {
            Self::Scalar(scalar) | Self::Vector(_, scalar) | Self::Matrix(_, _, scalar) => Some(scalar),
            Self::Array(_) | Self::Struct(_) | Self::Pointer(_) | Self::Handle(_) => None,
        }
    }

    /// A scalar or vector of the same length, made of `scalar`.
    pub fn with_scalar(self, scalar: Scalar) -> Self {
        Self::of(scalar, self.components().map_or(1, |(_, length)| length))
    }

    pub fn is_pointer(self) -> bool {
        matches!(self, Self::Pointer(_))
    }

    pub fn is_float(self) -> bool {
        self.scalar().is_some_and(Scalar::is_float)
    }
}

impl From<Scalar> for Ty {
    fn from(scalar: Scalar) -> Self {
        Self::Scalar(scalar)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ArrayId(u32);
entity_impl!(ArrayId, "array");

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct StructId(u32);
entity_impl!(StructId, "struct");

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PointerId(u32);
entity_impl!(PointerId, "pointer");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Array {
    pub element: Ty,
    pub length: Length,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Length {
    Fixed(u32),
    /// Stays symbolic, so that specialising changes the constant and no type.
    Spec(ConstantId),
    /// As many as the bound buffer holds.
    Runtime,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Struct {
    pub name: String,
    pub fields: Vec<(String, Ty)>,
    pub span: Span,
}

words! {
    /// A kind of memory. Up to `output`, the word also defines a global there.
    pub enum Space {
        Buffer = "buffer",
        Uniform = "uniform",
        PushConstant = "push-constant",
        Workgroup = "workgroup",
        Private = "private",
        Input = "input",
        Output = "output",
        Local = "local",
        /// Whatever buffer an address leads to.
        Physical = "physical",
        /// Images and samplers.
        Handle = "handle",
        /// One texel of an image, for an atomic.
        Texel = "texel",
    }
}

impl Space {
    /// Whether the host supplies what its globals hold.
    pub fn is_host(self) -> bool {
        self.has_binding() || self == Self::PushConstant
    }

    /// Whether the host sees its bytes, so that their layout matters.
    pub fn has_layout(self) -> bool {
        matches!(self, Self::Buffer | Self::Uniform | Self::PushConstant | Self::Physical)
    }

    pub fn has_binding(self) -> bool {
        matches!(self, Self::Buffer | Self::Uniform | Self::Handle)
    }

    /// Whether it connects one graphics stage to the next.
    pub fn is_interface(self) -> bool {
        matches!(self, Self::Input | Self::Output)
    }

    pub fn is_per_lane(self) -> bool {
        matches!(self, Self::Private | Self::Local)
    }

    pub fn default_layout(self) -> Layout {
        match self {
            Self::Uniform => Layout::Std140,
            _ if self.has_layout() => Layout::Std430,
            _ => Layout::Scalar,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pointer {
    pub space: Space,
    pub pointee: Ty,
    pub layout: Layout,
    pub read_only: bool,
    /// If one binding holds several of what it points to, how many. Then it is only good for `pick`.
    pub count: Option<Length>,
}

impl Pointer {
    /// A pointer with its space's default layout and access.
    pub fn new(space: Space, pointee: Ty) -> Self {
        let read_only = matches!(space, Space::Uniform | Space::PushConstant | Space::Input);
        Self { space, pointee, layout: space.default_layout(), read_only, count: None }
    }

    pub fn to_handle(handle: Handle) -> Self {
        Self::new(Space::Handle, Ty::Handle(handle))
    }

    pub fn handle(self) -> Option<Handle> {
        if let Ty::Handle(handle) = self.pointee { Some(handle) } else { None }
    }

    /// Whether it points to a sampler, or to a texture with its own.
    pub fn has_sampler(self) -> bool {
        matches!(self.handle(), Some(Handle::Sampler | Handle::Image(Image { usage: Usage::Combined, .. })))
    }

    /// Whether a dispatch may change what it points to.
    pub fn is_writable(self) -> bool {
        match self.handle() {
            Some(Handle::Image(image)) => image.usage == Usage::Storage,
            Some(Handle::Sampler) => false,
            None => !self.read_only,
        }
    }
}

impl Module {
    pub fn array_ty(&mut self, element: Ty, length: Length) -> Ty {
        Ty::Array(ArrayId::new(self.arrays.insert_full(Array { element, length }).0))
    }

    pub fn pointer_ty(&mut self, pointer: Pointer) -> Ty {
        Ty::Pointer(PointerId::new(self.pointers.insert_full(pointer).0))
    }

    pub fn array(&self, id: ArrayId) -> Array {
        self.arrays[id.index()]
    }

    pub fn pointer(&self, ty: Ty) -> Option<Pointer> {
        let Ty::Pointer(id) = ty else { return None };
        Some(self.pointers[id.index()])
    }

    /// A length as the module is now specialised; none for a runtime array.
    ///
    /// A length that can still be specialized counts as 1 while its value is invalid. Nothing runs with that placeholder,
    /// since [`verify_sizes`](crate::verify_sizes) refuses the dispatch.
    pub fn length(&self, length: Length) -> Option<u32> {
        match length {
            Length::Fixed(length) => Some(length),
            Length::Spec(id) => Some(self.constant_as_length(id).unwrap_or(self.can_vary(length).into())),
            Length::Runtime => None,
        }
    }

    /// A constant's current value, if that is a valid length.
    pub(crate) fn constant_as_length(&self, id: ConstantId) -> Option<u32> {
        let bits = self.literal(self.constants[id].value).scalars.as_ref()?[0];
        (1..=i32::MAX as u64).contains(&bits).then_some(bits as u32)
    }

    /// Whether specializing the module can still change a length.
    pub(crate) fn can_vary(&self, length: Length) -> bool {
        matches!(length, Length::Spec(id) if self.constants[id].varies())
    }

    /// How many components, columns, elements or fields `ty` has, if it has a fixed number.
    pub fn member_count(&self, ty: Ty) -> Option<u32> {
        match ty {
            Ty::Vector(count, _) | Ty::Matrix(count, ..) => Some(count.into()),
            Ty::Array(id) => self.length(self.array(id).length),
            Ty::Struct(id) => Some(self.structs[id].fields.len() as u32),
            Ty::Scalar(_) | Ty::Pointer(_) | Ty::Handle(_) => None,
        }
    }

    /// The type of a member. Only for a struct does it matter which.
    pub fn member_ty(&self, ty: Ty, index: u32) -> Option<Ty> {
        match ty {
            Ty::Vector(_, scalar) => Some(scalar.into()),
            Ty::Matrix(_, rows, scalar) => Some(Ty::Vector(rows, scalar)),
            Ty::Array(id) => Some(self.array(id).element),
            Ty::Struct(id) => self.structs[id].fields.get(index as usize).map(|&(_, ty)| ty),
            Ty::Scalar(_) | Ty::Pointer(_) | Ty::Handle(_) => None,
        }
    }

    /// The types of all the members of a composite of fixed size.
    pub fn member_tys(&self, ty: Ty) -> impl Iterator<Item = Ty> {
        (0..self.member_count(ty).unwrap_or(0)).filter_map(move |index| self.member_ty(ty, index))
    }

    /// How many scalars `ty` holds. A runtime array counts as empty.
    pub fn scalar_count(&self, ty: Ty) -> u64 {
        match ty {
            Ty::Scalar(_) | Ty::Pointer(_) | Ty::Handle(_) => 1,
            Ty::Struct(_) => self.member_tys(ty).fold(0, |sum, ty| sum.saturating_add(self.scalar_count(ty))),
            Ty::Vector(..) | Ty::Matrix(..) | Ty::Array(_) => {
                let member = self.member_ty(ty, 0).map_or(0, |member| self.scalar_count(member));
                member.saturating_mul(self.member_count(ty).unwrap_or(0).into())
            }
        }
    }

    /// How many of `ty`'s scalars come before those of member `index`.
    pub fn scalars_before(&self, ty: Ty, index: u32) -> u64 {
        match ty {
            Ty::Struct(_) => self.member_tys(ty).take(index as usize).map(|ty| self.scalar_count(ty)).sum(),
            _ => self.member_ty(ty, 0).map_or(0, |member| self.scalar_count(member) * u64::from(index)),
        }
    }

    /// The types of a value's scalars, in order: fields by position, matrices by column.
    pub fn scalars(&self, ty: Ty) -> Vec<Scalar> {
        match ty.scalar() {
            Some(scalar) => vec![scalar; self.scalar_count(ty) as usize],
            None => self.member_tys(ty).flat_map(|member| self.scalars(member)).collect(),
        }
    }

    /// Whether `test` holds for `ty` or any type inside it.
    pub fn contains(&self, ty: Ty, test: &impl Fn(Ty) -> bool) -> bool {
        test(ty)
            || match ty {
                Ty::Struct(_) => self.member_tys(ty).any(|field| self.contains(field, test)),
                _ => self.member_ty(ty, 0).is_some_and(|member| self.contains(member, test)),
            }
    }

    /// What is inside however many arrays `ty` is.
    pub fn innermost(&self, mut ty: Ty) -> Ty {
        while let Ty::Array(id) = ty {
            ty = self.array(id).element;
        }
        ty
    }

    pub fn is_runtime_array(&self, ty: Ty) -> bool {
        matches!(ty, Ty::Array(id) if self.array(id).length == Length::Runtime)
    }
}
