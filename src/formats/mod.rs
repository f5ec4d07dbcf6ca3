//! Data files: NumPy arrays, tables of numbers in text, PNG pictures and raw bytes.
//!
//! A file's ending names its format. Any bytes at all can be taken as raw data, so a file is only read as raw once its
//! contents show that it is nothing else.

mod dimensions;
pub(crate) mod npy;
mod npz;
pub(crate) mod png;
mod signature;
mod text;

use std::path::{Path, PathBuf};

pub(crate) use dimensions::{check_dimensions, element_dimensions};
use sxir_grammar::{Diagnostic, limits, words};
use sxir_interp::Buffer;
pub(crate) use text::{Table, TextOptions};

use crate::files;

/// Room for the header of a file whose data is as large as a buffer may be.
const MAX_FILE_BYTES: u64 = limits::BUFFER_BYTES + (1 << 20);

words! {
    /// How a data file is read.
    pub enum Format {
        Npy = "npy",
        Npz = "npz",
        Png = "png",
        Text = "text",
        Raw = "raw",
    }
}

impl Format {
    /// The format that a file's ending names.
    pub fn of_name(path: &Path) -> Option<Self> {
        match &*path.extension()?.to_str()?.to_ascii_lowercase() {
            "npy" => Some(Self::Npy),
            "npz" => Some(Self::Npz),
            "png" => Some(Self::Png),
            "csv" | "tsv" | "txt" => Some(Self::Text),
            "bin" | "raw" => Some(Self::Raw),
            _ => None,
        }
    }
}

/// A data file, and what the user has said about it.
#[derive(Default)]
pub(crate) struct DataFile {
    pub path: PathBuf,
    /// Overrides the ending, and is not checked against the contents.
    pub format: Option<Format>,
    /// Which array of a .npz file to take.
    pub array: Option<String>,
    pub text: TextOptions,
}

pub(crate) enum Contents {
    Array(npy::Array),
    Table(Table),
    Picture(png::Picture),
    Raw(Buffer),
}

impl DataFile {
    /// The format as far as it is known without reading the file.
    pub fn named_format(&self) -> Option<Format> {
        self.format.or(Format::of_name(&self.path))
    }

    /// Reads the file for the buffer `buffer_name`. That name also chooses among the arrays of a .npz file.
    pub fn read(&self, buffer_name: &str) -> Result<Contents, Diagnostic> {
        let path = &self.path;
        let bytes = files::read_buffer(path, MAX_FILE_BYTES)?;
        let format = match self.format {
            Some(format) => format,
            None => confirmed_format(path, bytes.bytes())?,
        };
        if self.array.is_some() && format != Format::Npz {
            return Err(problem(path, "`:array` is only for a .npz file"));
        }
        if self.text != TextOptions::default() && format != Format::Text {
            return Err(problem(path, "`:skip` and `:decimal` are only for a text file"));
        }
        Ok(match format {
            Format::Npy => Contents::Array(npy::parse(path, bytes)?),
            Format::Npz => {
                Contents::Array(npz::parse(path, bytes.bytes(), self.array.as_deref(), buffer_name)?)
            }
            Format::Png => Contents::Picture(png::Picture::parse(path, bytes.bytes())?),
            Format::Text => {
                let text = files::text(path, bytes.bytes().to_vec())?;
                Contents::Table(Table::parse(path, &text, self.text)?)
            }
            Format::Raw => Contents::Raw(bytes),
        })
    }
}

/// The format of a file for which the user has named none. It is an error if the ending and the contents disagree.
fn confirmed_format(path: &Path, bytes: &[u8]) -> Result<Format, Diagnostic> {
    let named = Format::of_name(path);
    if let Some(found) = signature::recognise(bytes) {
        return match found.format {
            Some(format) if named == Some(format) => Ok(format),
            Some(format) => {
                Err(problem(path, format!("this is {}, but its name does not say so", found.description))
                    .note(format!(
                        "give it the ending .{format}, or write `(file \"PATH\" :format {format})`"
                    ))
                    .note(RAW_HINT))
            }
            None => Err(problem(path, format!("this is {}, which sxir cannot read", found.description))
                .note("convert it to .npy, .npz, .png or .csv")
                .note(RAW_HINT)),
        };
    }
    match named {
        Some(Format::Raw) if text::looks_like_numbers(bytes) => {
            Err(problem(path, "this is numbers written as text, but its name says that it is raw bytes")
                .note("give it the ending .csv or .txt, or write `(file \"PATH\" :format text)`")
                .note(RAW_HINT))
        }
        Some(format) => Ok(format),
        None if text::looks_like_numbers(bytes) => Ok(Format::Text),
        None => Ok(Format::Raw),
    }
}

const RAW_HINT: &str = "to take the file's bytes as they are, write `(file \"PATH\" :format raw)`";

/// An error about a file's contents.
pub(crate) fn problem(path: &Path, problem: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::new(format!("`{}`: {problem}", files::name(path)))
}
