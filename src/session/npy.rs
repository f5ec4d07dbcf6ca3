//! NumPy's .npy files. npyz reads and writes the header; after it come the scalars, packed.

use std::path::Path;

use npyz::{DType, Endianness, NpyHeader, Order, WriterBuilder};
use sxir_grammar::{Diagnostic, Scalar, Shape, Word, limits};
use sxir_interp::Buffer;

use crate::files;

pub(super) fn has_extension(path: &str) -> bool {
    Path::new(path).extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy"))
}

/// NumPy's short name for a type, such as `f4`.
pub(super) fn dtype(ty: Scalar) -> String {
    format!("{}{}", &ty.word()[..1], ty.bytes())
}

pub(super) fn read(path: &Path) -> Result<(Scalar, Buffer), Diagnostic> {
    let bad = |problem: String| Diagnostic::new(format!("`{}`: {problem}", path.display()));
    let mut scalars = files::read_buffer(path, limits::BUFFER_BYTES + (1 << 20))?;
    let mut rest = scalars.bytes();
    let header = NpyHeader::from_reader(&mut rest)
        .map_err(|_| bad("this is not a .npy file, or its header is damaged".to_owned()))?;
    let DType::Plain(described) = header.dtype() else {
        return Err(bad("a structured array cannot be read; save it raw, with `tofile`".to_owned()));
    };
    let name = format!("{}{}", described.type_char().to_str(), described.size_field());
    let ty = Scalar::ALL.iter().copied().find(|&ty| ty != Scalar::Bool && dtype(ty) == name);
    let ty = ty.ok_or_else(|| {
        bad(format!("it holds `{name}`, which is not an integer or a float of up to 64 bits"))
    })?;
    if header.order() == Order::Fortran && header.shape().iter().filter(|&&length| length > 1).count() > 1 {
        return Err(bad("it is in Fortran order; save `numpy.ascontiguousarray` of it".to_owned()));
    }
    let wanted =
        header.shape().iter().try_fold(u64::from(ty.bytes()), |bytes, &length| bytes.checked_mul(length));
    if wanted != Some(rest.len() as u64) {
        return Err(bad(format!(
            "its shape is {:?}, but {} bytes follow its header",
            header.shape(),
            rest.len()
        )));
    }
    scalars.keep(scalars.bytes().len() - rest.len()..scalars.bytes().len());
    if described.endianness() == Endianness::Big {
        scalars.bytes_mut().chunks_mut(ty.bytes() as usize).for_each(<[u8]>::reverse);
    }
    Ok((ty, scalars))
}

/// A dimension for each level of arrays, matrices and vectors, and one for a struct's scalars.
pub(super) fn write(path: &Path, shape: &Shape, buffer: &Buffer) -> Result<(), Diagnostic> {
    let (mut dimensions, mut inner) = (Vec::new(), shape);
    while let Shape::Repeat { count, element, .. } = inner {
        dimensions.push(*count);
        inner = element;
    }
    dimensions.extend(matches!(inner, Shape::Struct(_)).then(|| inner.scalar_count()));
    let (mut only, mut gathered) = (shape.packed(), Vec::new());
    let scalars = if only.is_some() {
        &buffer.bytes()[..shape.size() as usize]
    } else {
        shape.try_each(0, &mut |ty, offset| {
            gathered.extend(&buffer.bytes()[offset..offset + ty.bytes() as usize]);
            match *only.get_or_insert(ty) {
                first if first == ty => Ok(()),
                first => Err(Diagnostic::new(format!(
                    "this buffer holds both {first} and {ty}, but a .npy file has one type"
                ))
                .note("save it as .bin")),
            }
        })?;
        &gathered
    };
    let described =
        format!("<{}", dtype(only.unwrap_or(Scalar::U8))).parse().expect("every scalar has a NumPy type");
    let header = npyz::WriteOptions::new_header_only()
        .dtype(DType::Plain(described))
        .shape(&dimensions)
        .writer(Vec::new());
    files::write_parts(path, &[&header.write_header_only().expect("a vector can be written to"), scalars])
}
