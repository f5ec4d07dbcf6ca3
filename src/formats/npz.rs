//! NumPy's .npz files: zip archives of .npy files, compressed or not.

use std::io::{Cursor, Read};
use std::path::Path;

use sxir_grammar::{Diagnostic, list_of, quoted};
use zip::ZipArchive;

use super::{npy, problem};
use crate::memory::allocate;

type Archive<'a> = ZipArchive<Cursor<&'a [u8]>>;

/// Whether the bytes are a zip archive with an array in it.
pub(super) fn is_npz(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK\x03\x04")
        && Archive::new(Cursor::new(bytes)).is_ok_and(|archive| !array_names(&archive).is_empty())
}

/// Reads the `chosen` array. With no choice, it reads the only array, or else the one that has the buffer's name.
pub(super) fn parse(
    path: &Path,
    bytes: &[u8],
    chosen: Option<&str>,
    buffer_name: &str,
) -> Result<npy::Array, Diagnostic> {
    let damaged =
        |error: &dyn std::fmt::Display| problem(path, format!("this cannot be read as a .npz file: {error}"));
    let mut archive = Archive::new(Cursor::new(bytes)).map_err(|error| damaged(&error))?;
    let names = array_names(&archive);
    let name = match (chosen, &names[..]) {
        (Some(chosen), _) => chosen,
        (None, [only]) => only,
        (None, _) => buffer_name,
    };
    if !names.iter().any(|known| known == name) {
        let error = problem(path, format!("it has no array named `{name}`"));
        let listed = list_of(names.iter().map(quoted), "and");
        return Err(error.note(format!("it has {listed}; choose one with `(file \"PATH\" :array \"NAME\")`")));
    }
    let mut entry = archive.by_name(&format!("{name}.npy")).map_err(|error| damaged(&error))?;
    let mut contents = allocate(entry.size())?;
    entry.read_exact(contents.bytes_mut()).map_err(|error| damaged(&error))?;
    // The checksum is tested when the end of the entry is read.
    entry.read(&mut [0]).map_err(|error| damaged(&error))?;
    npy::parse(path, contents)
}

fn array_names(archive: &Archive) -> Vec<String> {
    let names = archive.file_names().filter_map(Result::ok);
    names.filter_map(|name| Some(name.strip_suffix(".npy")?.to_owned())).collect()
}
