//! Recognises the formats that people keep arrays and pictures in, so that none of them is taken for raw data.
//!
//! Raw data may start with anything, so every signature here is at least four bytes long.

use super::Format;

pub(super) struct Recognised {
    pub description: &'static str,
    /// None if sxir cannot read it.
    pub format: Option<Format>,
}

/// The formats that sxir cannot read, each with the bytes that its files may start with.
const UNREADABLE: &[(&str, &[&[u8]])] = &[
    ("a JPEG picture", &[b"\xff\xd8\xff\xe0", b"\xff\xd8\xff\xe1", b"\xff\xd8\xff\xdb"]),
    ("a GIF picture", &[b"GIF87a", b"GIF89a"]),
    ("a TIFF picture", &[b"II*\0", b"MM\0*"]),
    ("an OpenEXR picture", &[b"\x76\x2f\x31\x01"]),
    ("a Radiance HDR picture", &[b"#?RADIANCE", b"#?RGBE"]),
    ("a DDS texture", &[b"DDS \x7c\0\0\0"]),
    ("a KTX texture", &[b"\xabKTX "]),
    ("a RIFF file, such as WAV or WebP", &[b"RIFF"]),
    ("an HDF5 file", &[b"\x89HDF\r\n\x1a\n"]),
    ("a MATLAB file", &[b"MATLAB "]),
    ("a GGUF model", &[b"GGUF"]),
    ("a Parquet file", &[b"PAR1"]),
    ("an Arrow file", &[b"ARROW1"]),
    ("an Excel workbook or another Office file", &[b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"]),
    ("compressed with gzip", &[b"\x1f\x8b\x08\x00", b"\x1f\x8b\x08\x08"]),
    ("compressed with Zstandard", &[b"\x28\xb5\x2f\xfd"]),
    ("compressed with xz", &[b"\xfd7zXZ\0"]),
];

pub(super) fn recognise(bytes: &[u8]) -> Option<Recognised> {
    let (description, format) = if bytes.starts_with(b"\x93NUMPY") {
        ("a NumPy .npy file", Some(Format::Npy))
    } else if bytes.starts_with(b"\x89PNG\r\n\x1a\n") {
        ("a PNG picture", Some(Format::Png))
    } else if super::npz::is_npz(bytes) {
        ("a NumPy .npz file", Some(Format::Npz))
    } else {
        (unreadable_format(bytes)?, None)
    };
    Some(Recognised { description, format })
}

fn unreadable_format(bytes: &[u8]) -> Option<&'static str> {
    for &(description, signatures) in UNREADABLE {
        if signatures.iter().any(|signature| bytes.starts_with(signature)) {
            return Some(description);
        }
    }
    let description = match bytes {
        [b'P', b'K', 3, 4, ..] => "a zip archive, such as a workbook or a PyTorch file",
        [b'B', b'M', a, b, c, d, 0, 0, 0, 0, ..]
            if u32::from_le_bytes([*a, *b, *c, *d]) as usize == bytes.len() =>
        {
            "a BMP picture"
        }
        [b'P', b'1'..=b'6' | b'F' | b'f', b'\n' | b' ', b'1'..=b'9' | b'#', ..] => "a Netpbm picture",
        [_, _, _, _, 0, 0, 0, 0, b'{', b'"', ..] => "a safetensors file",
        [0x80, 4 | 5, 0x95, .., b'.'] => "a Python pickle",
        _ => return None,
    };
    Some(description)
}
