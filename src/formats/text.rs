//! Tables of numbers in text, as spreadsheets, `numpy.savetxt` and pandas write them.
//!
//! Columns are separated by commas, semicolons, tabs or spaces. Headings above the numbers, comments that start with `#`
//! and blank rows are skipped. Anything else that is not a number is an error at its line, and so is a file that could
//! be read in two ways.

use std::ops::Range;
use std::path::{Path, PathBuf};

use sxir_grammar::{Diagnostic, Scalar, count, number, words};

use super::{RAW_HINT, problem};
use crate::files;

/// Some locales write this in place of a hyphen.
const MINUS_SIGN: char = '\u{2212}';

words! {
    /// The mark between a number's whole part and its fraction.
    pub enum Decimal {
        Point = "point",
        Comma = "comma",
    }
}

/// What the user has said about a file that could be read in two ways.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct TextOptions {
    pub decimal: Option<Decimal>,
    /// How many lines at the top to leave out.
    pub skip: Option<u32>,
}

/// The cells are kept as text, because each is converted straight to the type of the scalar that it fills.
pub(crate) struct Table {
    path: PathBuf,
    /// The text of all the cells, one after another, and where each one ends.
    cells: String,
    ends: Vec<u32>,
    /// The line of each row.
    lines: Vec<usize>,
    columns: usize,
    /// Whether each row, such as `1,5`, could also be one number with a decimal comma.
    could_be_decimal_commas: bool,
}

/// One line that is neither blank nor a comment.
#[derive(Clone, Copy)]
struct Line<'a> {
    number: usize,
    text: &'a str,
}

impl Table {
    pub fn parse(path: &Path, text: &str, options: TextOptions) -> Result<Self, Diagnostic> {
        let mut table = Self {
            path: path.to_owned(),
            cells: String::new(),
            ends: Vec::new(),
            lines: Vec::new(),
            columns: 0,
            could_be_decimal_commas: false,
        };
        let text = text.replace("\r\n", "\n").replace('\r', "\n").replace(MINUS_SIGN, "-");
        let lines = content_lines(&text, options.skip.unwrap_or(0));
        let separator = separator(&lines, options.decimal);
        let mut splitter = Splitter::new(separator);

        let mut headings = Vec::new();
        let mut ends_with_separator = false;
        for line in lines {
            let cells = splitter.split(line.text);
            let is_numeric = || cells.iter().all(|cell| is_number(&cell.replace(',', ".")));
            if cells.is_empty() {
                continue;
            } else if table.lines.is_empty() && !is_numeric() {
                headings.push(line);
            } else {
                table.push_row(line.number, &cells)?;
                ends_with_separator = line.text.bytes().last() == separator;
            }
        }
        let mut named_columns = 0;
        for (index, heading) in headings.iter().enumerate() {
            let cells = splitter.split(heading.text);
            if index == 0 {
                table.check_index_column(heading.number, &cells)?;
            }
            table.check_heading(heading.number, &cells)?;
            named_columns = cells.len();
        }
        if table.lines.is_empty() {
            return Err(problem(path, "there is no row of numbers in it").note(RAW_HINT));
        }
        if ends_with_separator && named_columns > table.columns {
            return Err(
                table.error_at(table.lines[0], &format!("column {}: the cell is empty", table.columns + 1))
            );
        }
        if options.skip.is_none() {
            table.check_numbered_heading()?;
        }
        table.could_be_decimal_commas = options.decimal.is_none()
            && separator == Some(b',')
            && named_columns != 2
            && table.has_pairs_of_integers();
        table.replace_decimal_commas(options.decimal, separator)?;
        Ok(table)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn dimensions(&self) -> [u64; 2] {
        [self.lines.len() as u64, self.columns as u64]
    }

    /// The bits of cell number `index`, counting along the rows.
    pub fn scalar(&self, index: usize, ty: Scalar) -> Result<u64, Diagnostic> {
        parse_scalar(self.cell(index), ty).map_err(|message| self.error_in_cell(index, &message))
    }

    /// Fails if the table may be one column with decimal commas. The caller has found that the buffer allows both readings.
    pub fn check_is_unambiguous(&self) -> Result<(), Diagnostic> {
        if !self.could_be_decimal_commas {
            return Ok(());
        }
        let row = format!("{},{}", self.cell(0), self.cell(1));
        let error = self
            .error_at(self.lines[0], &format!("`{row}` could be two numbers, or one with a decimal comma"));
        Err(error.note("write `(file \"PATH\" :decimal point)` for two, or `:decimal comma` for one"))
    }

    fn cell_range(&self, index: usize) -> Range<usize> {
        let start = if index == 0 { 0 } else { self.ends[index - 1] };
        start as usize..self.ends[index] as usize
    }

    fn cell(&self, index: usize) -> &str {
        &self.cells[self.cell_range(index)]
    }

    fn all_cells(&self) -> impl Iterator<Item = &str> {
        (0..self.ends.len()).map(|index| self.cell(index))
    }

    fn push_row(&mut self, line: usize, cells: &[&str]) -> Result<(), Diagnostic> {
        if self.lines.is_empty() {
            self.columns = cells.len();
        }
        if cells.len() != self.columns {
            let message = format!(
                "this row has {}, but line {} has {}",
                count(cells.len(), "column"),
                self.lines[0],
                self.columns
            );
            let error = self.error_at(line, &message);
            let may_be_one_column = cells.len().max(self.columns) == 2;
            return Err(if may_be_one_column {
                error.note("if the commas are decimal commas, write `(file \"PATH\" :decimal comma)`")
            } else {
                error
            });
        }
        self.lines.push(line);
        for cell in cells {
            self.cells.push_str(cell);
            self.ends.push(self.cells.len() as u32);
        }
        Ok(())
    }

    /// pandas writes the numbers of the rows as a first column with no heading.
    fn check_index_column(&self, line: usize, headings: &[&str]) -> Result<(), Diagnostic> {
        if headings.len() == self.columns && headings[0].is_empty() {
            return Err(self
                .error_at(line, "the first column has no heading, so it may be an index and not data")
                .note("in pandas, save it with `index=False`; to keep the column, write `(file \"PATH\" :skip 1)`"));
        }
        Ok(())
    }

    /// A row above the numbers is skipped, unless it looks like data with a mistake in it.
    fn check_heading(&self, line: usize, cells: &[&str]) -> Result<(), Diagnostic> {
        let is_as_wide = self.lines.is_empty() || cells.len() == self.columns;
        let has_data = cells.iter().any(|cell| starts_like_number(cell) || is_missing_value(cell));
        let is_data = is_as_wide && has_data || is_number(cells[0]);
        match cells.iter().position(|cell| !is_number(&cell.replace(',', "."))) {
            Some(column) if is_data => {
                let message = format!("column {}: {}", column + 1, not_a_number(cells[column]));
                Err(self
                    .error_at(line, &message)
                    .note(format!("if this is a heading, write `(file \"PATH\" :skip {line})`")))
            }
            _ => Ok(()),
        }
    }

    /// pandas heads unnamed columns 0, 1, 2 and so on.
    fn check_numbered_heading(&self) -> Result<(), Diagnostic> {
        let counts_up = (0..self.columns).all(|column| self.cell(column) == column.to_string());
        let rest_are_floats = self.all_cells().skip(self.columns).all(|cell| cell.contains('.'));
        if self.columns > 1 && self.lines.len() > 1 && counts_up && rest_are_floats {
            let line = self.lines[0];
            return Err(self.error_at(line, "this row could be data, or the numbers of the columns").note(
                format!("write `(file \"PATH\" :skip {line})` to leave it out, or `:skip 0` to keep it"),
            ));
        }
        Ok(())
    }

    fn has_pairs_of_integers(&self) -> bool {
        let is_digits = |cell: &str| cell.bytes().all(|byte| byte.is_ascii_digit());
        let is_pair = |row: usize| {
            is_digits(self.cell(2 * row).trim_start_matches('-')) && is_digits(self.cell(2 * row + 1))
        };
        self.columns == 2 && (0..self.lines.len()).all(is_pair)
    }

    fn replace_decimal_commas(
        &mut self,
        decimal: Option<Decimal>,
        separator: Option<u8>,
    ) -> Result<(), Diagnostic> {
        let with_comma = self.all_cells().position(|cell| cell.contains(','));
        let with_point = self.all_cells().position(|cell| cell.contains('.'));
        let grouped = match (decimal, with_comma) {
            (Some(Decimal::Point), _) => with_comma,
            (Some(Decimal::Comma), _) => with_point,
            (None, Some(_)) if with_point.is_some() => with_comma.max(with_point),
            (None, _) => None,
        };
        if let Some(index) = grouped {
            let message = format!("`{}` does not use the same decimal mark as the rest", self.cell(index));
            return Err(self
                .error_in_cell(index, &message)
                .note("save the numbers without thousands separators"));
        }
        let Some(index) = with_comma else { return Ok(()) };
        // Semicolons separate columns only where the comma is the decimal mark.
        let is_known = decimal.is_some() || separator == Some(b';');
        if !is_known && self.all_cells().filter(|cell| cell.contains(',')).all(could_be_thousands) {
            let message = format!(
                "the comma in `{}` could be a decimal comma or a thousands separator",
                self.cell(index)
            );
            return Err(self.error_in_cell(index, &message).note(
                "write `(file \"PATH\" :decimal comma)`, or save the numbers without thousands separators",
            ));
        }
        self.cells = self.cells.replace(',', ".");
        Ok(())
    }

    fn error_at(&self, line: usize, message: &str) -> Diagnostic {
        Diagnostic::new(format!("{}:{line}: {message}", files::name(&self.path)))
    }

    fn error_in_cell(&self, index: usize, message: &str) -> Diagnostic {
        self.error_at(
            self.lines[index / self.columns],
            &format!("column {}: {message}", index % self.columns + 1),
        )
    }
}

/// Whether the start of a file is text with a row of numbers in it.
pub(super) fn looks_like_numbers(bytes: &[u8]) -> bool {
    let start = &bytes[..bytes.len().min(4096)];
    let text = String::from_utf8_lossy(start);
    if text.chars().any(|c| c.is_control() && !c.is_ascii_whitespace()) {
        return false;
    }
    let words: Vec<&str> =
        text.split([' ', '\t', '\r', '\n', ',', ';', '"']).filter(|word| !word.is_empty()).collect();
    let numbers = words.iter().filter(|word| is_number(word.trim_start_matches('\u{feff}'))).count();
    (numbers > 1 || numbers == 1 && text.ends_with('\n')) && 2 * numbers >= words.len()
}

fn content_lines(text: &str, skip: u32) -> Vec<Line<'_>> {
    let mut lines = Vec::new();
    for (text, number) in text.trim_start_matches('\u{feff}').lines().zip(1..).skip(skip as usize) {
        let trimmed = text.trim();
        let first_cell = trimmed.split([',', ';', '\t']).next().unwrap_or_default();
        let is_comment = trimmed.starts_with('#') && !is_missing_value(first_cell);
        if !trimmed.is_empty() && !is_comment {
            lines.push(Line { number, text });
        }
    }
    lines
}

/// The byte between columns, or None for runs of spaces. Headings may hold any punctuation, so they have no say.
fn separator(lines: &[Line], decimal: Option<Decimal>) -> Option<u8> {
    let is_data = |line: &&Line| starts_like_number(line.text.trim_start_matches([' ', '\t', '"']));
    let mut rows: Vec<&Line> = lines.iter().filter(is_data).collect();
    if rows.is_empty() {
        rows = lines.iter().collect();
    }
    let has = |pattern: &str| rows.iter().any(|row| row.text.trim().contains(pattern));
    if has(";") {
        Some(b';')
    } else if has("\t") && !has(",\t") {
        Some(b'\t')
    } else if has("\"") || has(",") && decimal != Some(Decimal::Comma) {
        Some(b',')
    } else {
        None
    }
}

/// Splits lines into cells, without their quotes and the spaces around them.
struct Splitter {
    reader: Option<csv_core::Reader>,
    unquoted: Vec<u8>,
    ends: Vec<usize>,
}

impl Splitter {
    fn new(separator: Option<u8>) -> Self {
        let reader = separator.map(|separator| csv_core::ReaderBuilder::new().delimiter(separator).build());
        Self { reader, unquoted: Vec::new(), ends: Vec::new() }
    }

    /// Empty cells at the end of the line are dropped, since many programs end each cell with a separator.
    fn split<'a>(&'a mut self, line: &'a str) -> Vec<&'a str> {
        let Some(reader) = &mut self.reader else { return line.split_whitespace().collect() };
        self.unquoted.resize(line.len() + 1, 0);
        self.ends.resize(line.len() + 2, 0);
        reader.reset();
        let (_, _, written, found) = reader.read_record(line.as_bytes(), &mut self.unquoted, &mut self.ends);
        self.ends[found] = written;

        let mut cells = Vec::with_capacity(found + 1);
        let mut start = 0;
        for &end in &self.ends[..=found] {
            let cell = str::from_utf8(&self.unquoted[start..end]).expect("only ASCII bytes were removed");
            cells.push(cell.trim());
            start = end;
        }
        while cells.last() == Some(&"") {
            cells.pop();
        }
        cells
    }
}

fn is_number(cell: &str) -> bool {
    cell.parse::<f64>().is_ok() || parse_bool(cell).is_some() || number::parse(cell, Scalar::U64).is_ok()
}

fn starts_like_number(cell: &str) -> bool {
    cell.trim_start_matches(['-', '+', '.', ',']).starts_with(|c: char| c.is_ascii_digit())
}

/// What spreadsheets and statistics packages write for a value that is missing or could not be computed.
fn is_missing_value(cell: &str) -> bool {
    let is_spreadsheet_error = cell.starts_with('#') && cell.ends_with(['!', '?']) && !cell.contains(' ');
    is_spreadsheet_error || ["#N/A", "N/A", "NA", "NULL", "NONE", "-"].contains(&&*cell.to_ascii_uppercase())
}

/// Whether a cell has the form of `1,234`.
fn could_be_thousands(cell: &str) -> bool {
    let (first, rest) = cell.trim_start_matches('-').split_once(',').unwrap_or_default();
    (1..=3).contains(&first.len()) && !first.starts_with('0') && rest.split(',').all(|group| group.len() == 3)
}

fn parse_bool(cell: &str) -> Option<bool> {
    [false, true].into_iter().find(|value| cell.eq_ignore_ascii_case(if *value { "true" } else { "false" }))
}

fn not_a_number(cell: &str) -> String {
    if cell.is_empty() {
        return "the cell is empty".to_owned();
    }
    if cell.replace([',', '.', '\'', ' ', '\u{a0}', '\u{202f}'], "").parse::<i128>().is_ok() {
        return format!("`{cell}` is not a number; save the numbers without thousands separators");
    }
    format!("`{}` is not a number", cell.chars().take(40).collect::<String>())
}

fn parse_scalar(cell: &str, ty: Scalar) -> Result<u64, String> {
    let Ok(value) = cell.parse::<f64>() else {
        return match parse_bool(cell) {
            Some(truth) if ty.is_float() => Ok(number::from_f64(ty, f64::from(truth))),
            Some(truth) => Ok(truth.into()),
            None if is_number(cell) => number::parse(cell, ty),
            None => Err(not_a_number(cell)),
        };
    };
    let does_not_fit = || format!("`{cell}` does not fit in {}", number::a(ty));
    if !ty.is_float() {
        let integer = match cell.parse::<i128>() {
            Ok(integer) => integer,
            // `numpy.savetxt` writes integers as floats. Beyond 2^53 a float no longer says which integer it was.
            Err(_) if value.fract() == 0.0 && value.abs() < 2f64.powi(53) => value as i128,
            Err(_) => return Err(format!("found `{cell}`, wanted {}", number::a(ty))),
        };
        let (least, greatest) = ty.range();
        return if (least..=greatest).contains(&integer) {
            Ok(integer as u64 & ty.mask())
        } else {
            Err(does_not_fit())
        };
    }
    // A narrower float is parsed afresh, since going by way of f64 would round twice.
    let bits = match ty {
        Scalar::F32 => cell.parse::<f32>().map_err(|_| not_a_number(cell))?.to_bits().into(),
        Scalar::F16 => number::parse(cell, ty).unwrap_or_else(|_| number::from_f64(ty, value)),
        _ => value.to_bits(),
    };
    if number::to_f64(ty, bits).is_infinite() && starts_like_number(cell) {
        return Err(does_not_fit());
    }
    Ok(bits)
}
