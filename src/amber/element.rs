//! The types that Amber's buffers are arrays of.

use sxir_grammar::{Encoding, Layout, Length, Module, Scalar, TexelFormat, Ty, Word, print};

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Element {
    /// A scalar, a vector or a matrix.
    ty: Ty,
    /// Whether each column, or else each element, is padded to 16 bytes.
    is_std140: bool,
    /// What its texels are, if it is an image's.
    pub format: Option<TexelFormat>,
}

impl Element {
    pub const BYTE: Self =
        Self { ty: Ty::Scalar(Scalar::U8), is_std140: false, format: Some(TexelFormat::R8ui) };

    fn new(ty: Ty, is_std140: bool) -> Self {
        let is_plain = |format: &TexelFormat| {
            matches!(format.encoding(), Encoding::Float | Encoding::Signed | Encoding::Unsigned)
        };
        let format = TexelFormat::ALL
            .iter()
            .copied()
            .find(|format| is_plain(format) && !format.is_packed() && format.stored() == ty);
        Self { ty, is_std140, format: format.filter(|_| !is_std140) }
    }

    /// Such as `uint32`, `vec3<float>[]`, `mat2x3<double>` or `R8G8B8A8_UNORM`.
    pub fn of_amberscript(name: &str, is_std140: bool) -> Option<Self> {
        let (name, is_array) = name.strip_suffix("[]").map_or((name, false), |name| (name, true));
        let (shape, scalar) =
            name.strip_suffix('>').and_then(|name| name.split_once('<')).unwrap_or(("", name));
        let Some(ty) = scalar_named(scalar).and_then(|scalar| shaped(shape, scalar)) else {
            return Self::of_format(name);
        };
        Some(Self::new(ty, is_std140 && (is_array || matches!(ty, Ty::Matrix(..)))))
    }

    /// Such as `uint`, `int8_t`, `u16vec3` or `dmat2x3`.
    pub fn of_vkscript(name: &str, is_std140: bool) -> Option<Self> {
        let (prefix, shape) = name.split_at(name.find("vec").or(name.find("mat")).unwrap_or(name.len()));
        let scalar = match prefix {
            "" => Scalar::F32,
            "d" => Scalar::F64,
            "i" | "int" => Scalar::I32,
            "u" | "uint" => Scalar::U32,
            _ => Scalar::from_word(prefix)
                .filter(|_| !shape.is_empty())
                .or(scalar_named(prefix.trim_end_matches("_t")))?,
        };
        shaped(shape, scalar).map(|ty| Self::new(ty, is_std140 && matches!(ty, Ty::Matrix(..))))
    }

    /// One of Vulkan's formats. One that no image here can have is still good for a buffer.
    pub fn of_format(name: &str) -> Option<Self> {
        let format = match name {
            "A2B10G10R10_UNORM_PACK32" => TexelFormat::Rgb10A2,
            "A2B10G10R10_UINT_PACK32" => TexelFormat::Rgb10A2ui,
            "B10G11R11_UFLOAT_PACK32" => TexelFormat::R11fG11fB10f,
            "B8G8R8A8_UNORM" => TexelFormat::Bgra8,
            "R8G8B8A8_SRGB" => TexelFormat::Rgba8Srgb,
            "D16_UNORM" => TexelFormat::Depth16,
            "D32_SFLOAT" => TexelFormat::Depth32f,
            _ => return Self::of_regular_format(name),
        };
        Some(Self { ty: format.stored(), is_std140: false, format: Some(format) })
    }

    fn of_regular_format(name: &str) -> Option<Self> {
        let (channels, encoding) = name.split_once('_')?;
        let letters = channels.replace(|c: char| c.is_ascii_digit(), "").to_lowercase();
        let widths = Vec::from_iter(channels.split(['R', 'G', 'B', 'A']).skip(1));
        let bits =
            widths.first().filter(|first| widths.len() <= 4 && widths.iter().all(|width| width == *first))?;
        let (kind, ending) = match encoding {
            "UNORM" => ("u", ""),
            "SNORM" => ("i", "-snorm"),
            "UINT" => ("u", "ui"),
            "SINT" => ("i", "i"),
            "SFLOAT" => ("f", "f"),
            _ => return None,
        };
        let ty = Ty::of(Scalar::from_word(&format!("{kind}{bits}"))?, widths.len() as u8);
        Some(Self {
            ty,
            is_std140: false,
            format: TexelFormat::from_word(&format!("{letters}{bits}{ending}")),
        })
    }

    pub fn scalar(self) -> Scalar {
        self.ty.scalar().expect("an element is made of one kind of scalar")
    }

    /// The scalars in one.
    pub fn scalars(self) -> u64 {
        Module::default().scalar_count(self.ty)
    }

    /// The bytes from one to the next.
    pub fn stride(self) -> u64 {
        let mut module = Module::default();
        let array = module.array_ty(self.ty, Length::Runtime);
        module.stride(array, if self.is_std140 { Layout::Std140 } else { Layout::Std430 })
    }

    /// If it has no padding, the scalar that it is a run of.
    pub fn flattened(self) -> Self {
        if self.stride() == self.scalars() * u64::from(self.scalar().bytes()) {
            Self::new(self.scalar().into(), false)
        } else {
            self
        }
    }

    /// An array of them as a step writes it, with its layout if that is not the usual one.
    pub fn array(self) -> String {
        format!(
            "(array {}){}",
            print::type_text(&Module::default(), self.ty),
            if self.is_std140 { " :layout std140" } else { "" }
        )
    }
}

fn scalar_named(name: &str) -> Option<Scalar> {
    match name {
        "float" => Some(Scalar::F32),
        "double" => Some(Scalar::F64),
        "float16" => Some(Scalar::F16),
        _ => Scalar::from_word(
            &name
                .strip_prefix("uint")
                .map(|bits| format!("u{bits}"))
                .or(name.strip_prefix("int").map(|bits| format!("i{bits}")))?,
        ),
    }
}

fn shaped(shape: &str, scalar: Scalar) -> Option<Ty> {
    match *shape.as_bytes() {
        [] => Some(scalar.into()),
        [b'v', b'e', b'c', length @ b'2'..=b'4'] => Some(Ty::Vector(length - b'0', scalar)),
        [b'm', b'a', b't', columns @ b'2'..=b'4', b'x', rows @ b'2'..=b'4']
        | [b'm', b'a', b't', columns @ rows @ b'2'..=b'4']
            if scalar.is_float() =>
        {
            Some(Ty::Matrix(columns - b'0', rows - b'0', scalar))
        }
        _ => None,
    }
}
