//! Reading and writing files, with errors that name them.

mod journal;

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

pub(crate) use journal::Journal;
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
    replace(path, parts).map_err(|error| unwritable(path, error))
}

fn replace(path: &Path, parts: &[&[u8]]) -> io::Result<()> {
    let fill = |mut file: &File| parts.iter().try_for_each(|part| file.write_all(part));
    let old = fs::metadata(path).ok();
    if let Some(old) = &old {
        if !old.is_file() {
            return fill(&File::create(path)?);
        }
        // Renaming over a file needs no permission to write to it, so that permission is tested here.
        if old.permissions().readonly() {
            return Err(io::Error::other("it is read-only"));
        }
        File::options().write(true).open(path)?;
    }
    let path = resolve(path)?;
    let new =
        tempfile::Builder::new().make_in(path.parent().unwrap_or(&path), |name| File::create_new(name))?;
    fill(new.as_file())?;
    if let Some(old) = old {
        new.as_file().set_permissions(old.permissions())?;
        // A network file system may report a full disk only now, and the old file must still be there when it does.
        new.as_file().sync_data()?;
    }
    new.persist(path).map(drop).map_err(|failure| failure.error)
}

pub(crate) fn unwritable(path: &Path, error: io::Error) -> Diagnostic {
    Diagnostic::new(format!("cannot write `{}`: {error}", name(path)))
}

/// The absolute path of a file, with every link resolved. Its folder must exist, but the file need not.
pub(crate) fn resolve(path: &Path) -> io::Result<PathBuf> {
    fs::canonicalize(path).or_else(|error| {
        let absolute = std::path::absolute(path)?;
        let (folder, name) = absolute.parent().zip(absolute.file_name()).ok_or(error)?;
        Ok(fs::canonicalize(folder)?.join(name))
    })
}

pub(crate) fn is_same_file(one: &Path, other: &Path) -> bool {
    matches!((fs::canonicalize(one), fs::canonicalize(other)), (Ok(one), Ok(other)) if one == other)
}

/// The way from one folder to another.
pub(crate) fn way(from: &Path, to: &Path) -> PathBuf {
    let [from, to] = [from, to].map(|folder| Path::new(".").join(folder).canonicalize().unwrap_or_default());
    pathdiff::diff_paths(&to, from).unwrap_or(to)
}
