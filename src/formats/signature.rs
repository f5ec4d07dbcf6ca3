//! Recognises the formats that people keep arrays and pictures in, so that none of them is taken for raw data.
//!
//! Raw data may start with anything, so every signature here is at least four bytes long.

use super::Format;

pub(super) struct Recognised {
    pub description: &'static str,
    /// None if sxir cannot read it.
    pub format: Option<Format>,
}

/// Each entry is a description, the bytes that such files start with, and how sxir reads them.
const SIGNATURES: &[(&str, &[&[u8]], Option<Format>)] = &[
    ("a NumPy .npy file", &[b"\x93NUMPY"], Some(Format::Npy)),
    ("a PNG picture", &[b"\x89PNG\r\n\x1a\n"], Some(Format::Png)),
    ("a JPEG picture", &[b"\xff\xd8\xff\xe0", b"\xff\xd8\xff\xe1", b"\xff\xd8\xff\xdb"], None),
    ("a GIF picture", &[b"GIF87a", b"GIF89a"], None),
    ("a TIFF picture", &[b"II*\0", b"MM\0*"], None),
    ("an OpenEXR picture", &[b"\x76\x2f\x31\x01"], None),
    ("a Radiance HDR picture", &[b"#?RADIANCE", b"#?RGBE"], None),
    ("a DDS texture", &[b"DDS \x7c\0\0\0"], None),
    ("a KTX texture", &[b"\xabKTX "], None),
    ("a RIFF file, such as WAV or WebP", &[b"RIFF"], None),
    ("an HDF5 file", &[b"\x89HDF\r\n\x1a\n"], None),
    ("a MATLAB file", &[b"MATLAB "], None),
    ("a GGUF model", &[b"GGUF"], None),
    ("a Parquet file", &[b"PAR1"], None),
    ("an Arrow file", &[b"ARROW1"], None),
    ("an Excel workbook or another Office file", &[b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"], None),
    ("compressed with gzip", &[b"\x1f\x8b\x08\x00", b"\x1f\x8b\x08\x08"], None),
    ("compressed with Zstandard", &[b"\x28\xb5\x2f\xfd"], None),
    ("compressed with xz", &[b"\xfd7zXZ\0"], None),
];

pub(super) fn recognise(bytes: &[u8]) -> Option<Recognised> {
    for &(description, signatures, format) in SIGNATURES {
        if signatures.iter().any(|signature| bytes.starts_with(signature)) {
            return Some(Recognised { description, format });
        }
    }
    if super::npz::is_npz(bytes) {
        return Some(Recognised { description: "a NumPy .npz file", format: Some(Format::Npz) });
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
    Some(Recognised { description, format: None })
}
