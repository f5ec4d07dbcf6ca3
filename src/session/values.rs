//! What a step's values stand for: a series of scalars, or a file that fills a whole buffer or image.

use sxir_grammar::read::Syntax;
use sxir_grammar::syntax::{Args, Form};
use sxir_grammar::{Diagnostic, Span};
use sxir_interp::Buffer;

use super::Session;
use super::series::Series;
use crate::formats::png::Picture;
use crate::formats::{Contents, DataFile, TextOptions};

pub(super) const FILE: Syntax = Syntax {
    usage: "(file \"PATH\" [:format FORMAT] [:array NAME] [:skip LINES] [:decimal MARK])",
    summary: "The scalars of a .npy or .npz file, or of a table in text. Alone, it may also be a .png for an image, or raw bytes.",
};

pub(super) enum Values<'f> {
    Series(Series<'f>),
    Picture(Picture),
    Raw(Buffer),
}

impl<'f> Values<'f> {
    /// Reads values that are meant for the buffer `buffer_name`.
    pub fn read(items: &[&'f Form], buffer_name: &str, session: &Session) -> Result<Self, Diagnostic> {
        match lone_file(items) {
            Some(form) => {
                let file = session.data_file(form)?;
                Self::of_file(&file, buffer_name, form.span).map_err(|error| error.or_at(form.span))
            }
            None => Series::read(items, buffer_name, session).map(Self::Series),
        }
    }

    /// `span` is where the file was named.
    pub fn of_file(file: &DataFile, buffer_name: &str, span: Span) -> Result<Self, Diagnostic> {
        Ok(match file.read(buffer_name)? {
            Contents::Array(array) => Self::Series(Series::of_array(array, span)),
            Contents::Table(table) => Self::Series(Series::of_table(table, span)),
            Contents::Picture(picture) => Self::Picture(picture),
            Contents::Raw(bytes) => Self::Raw(bytes),
        })
    }

    /// For a place where only scalars will do.
    pub fn into_series(self, span: Span) -> Result<Series<'f>, Diagnostic> {
        let problem = match self {
            Self::Series(series) => return Ok(series),
            Self::Picture(_) => "a picture can only fill a whole image",
            Self::Raw(_) => "raw bytes can only fill a whole buffer or image",
        };
        Err(Diagnostic::at(span, problem).note("here, use .npy, .npz or a table in text"))
    }
}

/// The form, if the items are just one `(file ...)`.
pub(super) fn lone_file<'f>(items: &[&'f Form]) -> Option<&'f Form> {
    match items {
        [item] if item.head() == Some("file") => Some(item),
        _ => None,
    }
}

impl Session {
    /// Reads the arguments of a `(file ...)`, but not the file.
    pub(super) fn data_file(&self, form: &Form) -> Result<DataFile, Diagnostic> {
        let mut args = Args::new(form, FILE.usage)?;
        let path = self.path_to_read(args.next("a path")?)?;
        args.end()?;
        let array = args
            .option("array")
            .map(|name| name.as_string().map_or_else(|| name.symbol("an array's name"), Ok));
        Ok(DataFile {
            path,
            format: args.word("format")?,
            array: array.transpose()?.map(str::to_owned),
            text: TextOptions { decimal: args.word("decimal")?, skip: args.u32("skip")? },
        })
    }
}
