//! NumPy's .npy files. npyz reads and writes the header; after it come the scalars, packed.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use npyz::{DType, Endianness, NpyHeader, Order, WriterBuilder};
use sxir_grammar::{Diagnostic, Scalar, Shape, Word};
use sxir_interp::Buffer;

use super::problem;
use crate::memory::allocate;

/// An array's scalars in C order, little-endian and packed. A bool takes one byte.
pub(crate) struct Array {
    pub path: PathBuf,
    pub ty: Scalar,
    pub dimensions: Vec<u64>,
    pub scalars: Buffer,
}

/// NumPy's short name for a type, such as `f4`.
pub(crate) fn dtype(ty: Scalar) -> String {
    format!("{}{}", &ty.word()[..1], item_size(ty))
}

fn item_size(ty: Scalar) -> usize {
    if ty == Scalar::Bool { 1 } else { ty.bytes() as usize }
}

/// Takes the whole file, whose memory the array reuses.
pub(super) fn parse(path: &Path, mut file: Buffer) -> Result<Array, Diagnostic> {
    let mut data = file.bytes();
    let header = NpyHeader::from_reader(&mut data)
        .map_err(|_| problem(path, "this is not a .npy file, or its header is damaged"))?;
    let DType::Plain(described) = header.dtype() else {
        return Err(problem(path, "a structured array cannot be read; save it raw, with `tofile`"));
    };
    let name = format!("{}{}", described.type_char().to_str(), described.size_field());
    let Some(&ty) = Scalar::ALL.iter().find(|&&ty| dtype(ty) == name) else {
        return Err(problem(
            path,
            format!("it holds `{name}`, which is not a bool, an integer or a float of up to 64 bits"),
        ));
    };
    let dimensions = header.shape().to_vec();
    let size = dimensions.iter().try_fold(item_size(ty) as u64, |bytes, &length| bytes.checked_mul(length));
    if size != Some(data.len() as u64) {
        return Err(problem(
            path,
            format!("its shape is {dimensions:?}, but {} bytes follow its header", data.len()),
        ));
    }

    let mut scalars = if header.order() == Order::Fortran {
        to_c_order(data, &dimensions, item_size(ty))?
    } else {
        let end = file.bytes().len();
        file.keep(end - data.len()..end);
        file
    };
    if described.endianness() == Endianness::Big {
        scalars.bytes_mut().chunks_mut(item_size(ty)).for_each(<[u8]>::reverse);
    }
    Ok(Array { path: path.to_owned(), ty, dimensions, scalars })
}

/// In Fortran order the first index runs fastest, and in C order the last.
fn to_c_order(fortran: &[u8], dimensions: &[u64], item_size: usize) -> Result<Buffer, Diagnostic> {
    let mut reordered = allocate(fortran.len() as u64)?;
    let mut strides = Vec::new();
    let mut stride = item_size;
    for &length in dimensions {
        strides.push(stride);
        stride = stride.saturating_mul(length as usize);
    }
    let mut index = vec![0; dimensions.len()];
    let mut offset = 0;
    for item in reordered.bytes_mut().chunks_mut(item_size) {
        item.copy_from_slice(&fortran[offset..offset + item_size]);
        for axis in (0..dimensions.len()).rev() {
            index[axis] += 1;
            offset += strides[axis];
            if index[axis] < dimensions[axis] {
                break;
            }
            offset -= strides[axis] * dimensions[axis] as usize;
            index[axis] = 0;
        }
    }
    Ok(reordered)
}

/// Returns a file's header and its data. The array has a dimension for each level of arrays, matrices and vectors, and
/// one for a struct's scalars.
pub(crate) fn encode<'a>(shape: &Shape, buffer: &'a Buffer) -> Result<(Vec<u8>, Cow<'a, [u8]>), Diagnostic> {
    let mut dimensions = Vec::new();
    let mut inner = shape;
    while let Shape::Repeat { count, element, .. } = inner {
        dimensions.push(*count);
        inner = element;
    }
    if let Shape::Struct(_) = inner {
        dimensions.push(inner.scalar_count());
    }
    let (ty, data) = match shape.packed() {
        Some(ty) => (ty, Cow::Borrowed(&buffer.bytes()[..shape.size() as usize])),
        None => without_padding(shape, buffer).map(|(ty, bytes)| (ty, Cow::Owned(bytes)))?,
    };
    let described = format!("<{}", dtype(ty)).parse().expect("every scalar has a NumPy type");
    let options = npyz::WriteOptions::new_header_only().dtype(DType::Plain(described)).shape(&dimensions);
    let header = options.writer(Vec::new()).write_header_only().expect("a vector can be written to");
    Ok((header, data))
}

fn without_padding(shape: &Shape, buffer: &Buffer) -> Result<(Scalar, Vec<u8>), Diagnostic> {
    let mut only_type = None;
    let mut bytes = Vec::new();
    shape.try_each(0, &mut |ty, offset| {
        let first = *only_type.get_or_insert(ty);
        if first != ty {
            let message = format!("this buffer holds both {first} and {ty}, but a .npy file has one type");
            return Err(Diagnostic::new(message).note("save it as .bin"));
        }
        bytes.extend(&buffer.bytes()[offset..offset + ty.bytes() as usize]);
        Ok(())
    })?;
    Ok((only_type.unwrap_or(Scalar::U8), bytes))
}
