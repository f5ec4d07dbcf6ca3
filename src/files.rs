//! Reading and writing files, with errors that name them.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use sxir_grammar::{Diagnostic, limits};
use sxir_interp::Buffer;

/// The path that stands for standard input.
pub(crate) const STANDARD_INPUT: &str = "-";

/// A path as messages show it.
pub(crate) fn name(path: &Path) -> String {
    if path == STANDARD_INPUT { "<stdin>".to_owned() } else { path.display().to_string() }
}

/// Reads a whole file, unless it has more than `most` bytes.
pub(crate) fn read(path: &Path, most: u64) -> Result<Vec<u8>, Diagnostic> {
    let failed = |error| unreadable(path, error);
    let too_big = || Diagnostic::new(format!("`{}` is larger than {} MiB", name(path), most >> 20));
    if fs::metadata(path).is_ok_and(|metadata| metadata.len() > most) {
        return Err(too_big());
    }
    let source: Box<dyn Read> = if path == STANDARD_INPUT {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path).map_err(failed)?)
    };
    let mut bytes = Vec::new();
    source.take(most + 1).read_to_end(&mut bytes).map_err(failed)?;
    if bytes.len() as u64 > most { Err(too_big()) } else { Ok(bytes) }
}

/// The same, with no second copy of a file whose size is known.
pub(crate) fn read_buffer(path: &Path, most: u64) -> Result<Buffer, Diagnostic> {
    let size = fs::metadata(path).ok().filter(|own| own.is_file() && (1..=most).contains(&own.len()));
    let Some(mut buffer) = size.and_then(|own| Buffer::zeroed(own.len() as usize)) else {
        return read(path, most).map(|bytes| Buffer::from(&bytes[..]));
    };
    let filled = File::open(path).and_then(|mut file| file.read_exact(buffer.bytes_mut()));
    filled.map(|()| buffer).map_err(|error| unreadable(path, error))
}

fn unreadable(path: &Path, error: io::Error) -> Diagnostic {
    Diagnostic::new(format!("cannot read `{}`: {error}", name(path)))
}

pub(crate) fn read_text(path: &Path) -> Result<String, Diagnostic> {
    text(path, read(path, limits::SOURCE_BYTES as u64)?)
}

/// The bytes of this file as text.
pub(crate) fn text(path: &Path, bytes: Vec<u8>) -> Result<String, Diagnostic> {
    String::from_utf8(bytes).map_err(|error| {
        let line = 1 + error.as_bytes()[..error.utf8_error().valid_up_to()]
            .iter()
            .filter(|&&byte| byte == b'\n')
            .count();
        Diagnostic::new(format!("{}:{line}: this is not UTF-8 text", name(path)))
            .note("if it is text, save it as UTF-8")
    })
}

/// Replaces a file all at once, so that a failure leaves the old one as it was.
pub(crate) fn write(path: &Path, bytes: &[u8]) -> Result<(), Diagnostic> {
    write_parts(path, &[bytes])
}

pub(crate) fn write_parts(path: &Path, parts: &[&[u8]]) -> Result<(), Diagnostic> {
    let fill = |mut file: &File| parts.iter().try_for_each(|part| file.write_all(part));
    let attempt = || -> io::Result<()> {
        let old = fs::metadata(path).ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return fill(&File::create(path)?);
        }
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let new = tempfile::Builder::new()
            .make_in(path.parent().unwrap_or(&path), |name| File::create_new(name))?;
        fill(new.as_file())?;
        old.map_or(Ok(()), |old| new.as_file().set_permissions(old.permissions()))?;
        new.persist(path).map(drop).map_err(|failure| failure.error)
    };
    attempt().map_err(|error| Diagnostic::new(format!("cannot write `{}`: {}", name(path), error.kind())))
}

/// The way from one folder to another.
pub(crate) fn way(from: &Path, to: &Path) -> PathBuf {
    let [from, to] = [from, to].map(|folder| Path::new(".").join(folder).canonicalize().unwrap_or_default());
    pathdiff::diff_paths(&to, from).unwrap_or(to)
}

pub(crate) fn png(
    [width, height]: [u32; 2],
    colour: png::ColorType,
    depth: png::BitDepth,
    samples: &[u8],
) -> Result<Vec<u8>, Diagnostic> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, width, height);
    encoder.set_color(colour);
    encoder.set_depth(depth);
    let written = encoder
        .write_header()
        .and_then(|mut writer| writer.write_image_data(samples).and_then(|()| writer.finish()));
    written.map(|()| file).map_err(|error| Diagnostic::new(format!("cannot make a PNG of this: {error}")))
}
