//! The values in a `data` or an `expect`: a run of scalars, each of which takes the type of its place.

use std::cell::Cell;

use sxir_grammar::read::Syntax;
use sxir_grammar::syntax::{Args, Form};
use sxir_grammar::{Diagnostic, Run, Scalar, Shape, Span, number};
use sxir_interp::{Addressed, Buffer};

use super::Session;
use super::values::Values;
use crate::formats::{self, Table, npy};

pub const SERIES: &[Syntax] = &[
    Syntax {
        usage: "(zeros COUNT)",
        summary: "So many zeros. Every count is of scalars, so a `(vec 4 f32)` takes four.",
    },
    Syntax {
        usage: "(iota COUNT [:from N] [:step N])",
        summary: "0, 1, 2 and so on, or from and by other numbers.",
    },
    Syntax { usage: "(repeat COUNT values...)", summary: "The values, so many times over." },
    Syntax {
        usage: "(random COUNT [:seed N] [:from N] [:to N])",
        summary: "Numbers from `:from` up to but not `:to`: by default floats in [0, 1) and any integer. A seed gives the same everywhere.",
    },
    super::values::FILE,
    Syntax { usage: "(contents BUFFER)", summary: "The scalars that another buffer now holds." },
    Syntax {
        usage: "(address-of BUFFER)",
        summary: "A u64 for `deref`: where a buffer, or a view of one, is on whichever device runs.",
    },
];

pub(super) struct Series<'f> {
    /// Each part with the position of its first scalar.
    parts: Vec<(u64, Span, Part<'f>)>,
    length: u64,
    /// Fields named on the way, as in `(:mass 2.0)`, each with the position that it should be at.
    names: Vec<(u64, &'f Form)>,
}

enum Part<'f> {
    Literal(Number<'f>),
    Zeros,
    Iota {
        from: Option<Number<'f>>,
        step: Option<Number<'f>>,
    },
    Repeat(Series<'f>),
    Random {
        seed: u64,
        from: Option<Number<'f>>,
        to: Option<Number<'f>>,
    },
    Packed {
        ty: Scalar,
        scalars: Buffer,
    },
    Array(npy::Array),
    Table(Table),
    Scalars(Vec<(Scalar, u64)>),
    /// `_`, which in an `expect` is any value.
    Anything,
}

/// A literal, with what it came to the last time that it was wanted.
struct Number<'f>(&'f Form, Cell<Option<(Scalar, u64)>>);

impl<'f> Number<'f> {
    fn new(form: &'f Form) -> Self {
        Self(form, Cell::new(None))
    }

    fn bits(&self, ty: Scalar) -> Result<u64, Diagnostic> {
        let bits = self
            .1
            .get()
            .filter(|&(cached, _)| cached == ty)
            .map_or_else(|| self.0.scalar(ty), |(_, bits)| Ok(bits))?;
        self.1.set(Some((ty, bits)));
        Ok(bits)
    }
}

fn float(number: &Option<Number>, default: f64) -> Result<f64, Diagnostic> {
    number.as_ref().map_or(Ok(default), |number| number.bits(Scalar::F64).map(f64::from_bits))
}

/// Any integer that 64 bits can hold, signed or not.
fn integer(number: &Option<Number>, default: i128) -> Result<i128, Diagnostic> {
    let Some(number) = number else { return Ok(default) };
    let ty = if number.0.as_literal().is_some_and(|text| text.starts_with('-')) {
        Scalar::I64
    } else {
        Scalar::U64
    };
    number.bits(ty).map(|bits| ty.to_i128(bits))
}

impl<'f> Series<'f> {
    /// Reads values that are meant for the buffer `buffer_name`.
    pub fn read(items: &[&'f Form], buffer_name: &str, session: &Session) -> Result<Self, Diagnostic> {
        let mut series = Self { parts: Vec::new(), length: 0, names: Vec::new() };
        items.iter().try_for_each(|item| series.add(item, buffer_name, session))?;
        Ok(series)
    }

    pub fn of_array(array: npy::Array, span: Span) -> Self {
        Self::of_part(array.dimensions.iter().product(), span, Part::Array(array))
    }

    pub fn of_table(table: Table, span: Span) -> Self {
        Self::of_part(table.dimensions().iter().product(), span, Part::Table(table))
    }

    fn of_part(length: u64, span: Span, part: Part<'f>) -> Self {
        Self { parts: vec![(0, span, part)], length, names: Vec::new() }
    }

    /// The scalars of a buffer, as if they were written at `span`.
    pub fn of(shape: &Shape, buffer: &Buffer, span: Span) -> Self {
        Self::of_part(shape.scalar_count(), span, Part::of(shape, buffer))
    }

    fn add(&mut self, form: &'f Form, buffer_name: &str, session: &Session) -> Result<(), Diagnostic> {
        let (length, part) = match (form.head(), form.as_list()) {
            (Some("file"), _) => {
                let mut file = Values::read(&[form], buffer_name, session)?.into_series(form.span)?;
                (file.length, file.parts.remove(0).2)
            }
            (Some(head), _) => {
                let unknown =
                    || form.unwanted("numbers or a series").choices(head, SERIES.iter().map(Syntax::head));
                Self::generator(
                    head,
                    Args::new(form, Syntax::find(SERIES, head).ok_or_else(unknown)?)?,
                    buffer_name,
                    session,
                )
                .map_err(|error| error.or_at(form.span))?
            }
            (None, Some(items)) => {
                return items.iter().try_for_each(|item| self.add(item, buffer_name, session));
            }
            _ if form.as_keyword().is_some() => {
                self.names.push((self.length, form));
                return Ok(());
            }
            _ if form.as_symbol() == Some("_") => (1, Part::Anything),
            _ if form.as_literal().is_some() => (1, Part::Literal(Number::new(form))),
            _ => return Err(form.unwanted("a number or a series")),
        };
        self.parts.extend((length > 0).then_some((self.length, form.span, part)));
        self.length = self.length.saturating_add(length);
        Ok(())
    }

    fn generator(
        head: &str,
        mut args: Args<'f>,
        buffer_name: &str,
        session: &Session,
    ) -> Result<(u64, Part<'f>), Diagnostic> {
        if let "contents" | "address-of" = head {
            let name = args.next("a buffer")?;
            args.end()?;
            if head == "contents" {
                return session
                    .buffer(name)
                    .map(|(shape, buffer)| (shape.scalar_count(), Part::of(&shape, &buffer)));
            }
            let window = session.subject(name)?.window;
            let number = session.state.data.addressed.iter().position(|key| *key == window.key);
            let number = number.ok_or_else(|| {
                Diagnostic::at(name.span, "no address of this buffer has been given to another")
            })?;
            return Ok((
                1,
                Part::Scalars(vec![(Scalar::U64, Addressed::address(number as u16) + window.offset)]),
            ));
        }
        let count = args.next("a count")?.scalar(Scalar::U64)?;
        let [from, step, to] = ["from", "step", "to"].map(|name| args.option(name).map(Number::new));
        let part = match head {
            "zeros" => Part::Zeros,
            "iota" => Part::Iota { from, step },
            "random" => Part::Random {
                seed: args.option("seed").map_or(Ok(0), |seed| seed.scalar(Scalar::U64))?,
                from,
                to,
            },
            _ => {
                let inner =
                    Self::read(&[vec![args.next("a value")?], args.rest()].concat(), buffer_name, session)?;
                return Ok((count.saturating_mul(inner.length), Part::Repeat(inner)));
            }
        };
        args.end().map(|()| (count, part))
    }

    pub fn len(&self) -> u64 {
        self.length
    }

    pub fn is_all_zeros(&self) -> bool {
        self.parts.iter().all(|(.., part)| matches!(part, Part::Zeros))
    }

    /// Checks that each field named is the one at its place, given that the series starts at `first` in `shape`.
    fn check_names(&self, shape: &Shape, first: u64) -> Result<(), Diagnostic> {
        for &(position, form) in &self.names {
            let (name, at) = (form.as_keyword().unwrap_or_default(), first + position);
            let path = if at < shape.scalar_count() { shape.path(at) } else { "the end".to_owned() };
            if !path.split(['.', '[']).any(|step| step == name) {
                return Err(Diagnostic::at(
                    form.span,
                    format!("found `:{name}`, but what comes here is `{path}`"),
                )
                .note("fields go in the order of their struct"));
            }
        }
        self.parts.iter().try_for_each(|(start, _, part)| {
            if let Part::Repeat(inner) = part { inner.check_names(shape, first + start) } else { Ok(()) }
        })
    }

    /// Checks that each file's rows agree with elements of these dimensions. The series starts at the scalar `first`.
    pub fn check_dimensions(&self, element: &[u64], first: u64) -> Result<(), Diagnostic> {
        let element_size: u64 = element.iter().product();
        for (start, span, part) in &self.parts {
            let (path, dimensions, remedy) = match part {
                Part::Array(array) => {
                    (&*array.path, array.dimensions.clone(), "transpose or reshape the array")
                }
                Part::Table(table) => {
                    (table.path(), table.dimensions().to_vec(), "put one element on each line")
                }
                _ => continue,
            };
            // A file that starts inside an element is not meant as whole elements.
            if (first + start).is_multiple_of(element_size) {
                formats::check_dimensions(&dimensions, element)
                    .map_err(|problem| formats::problem(path, problem).note(remedy).or_at(*span))?;
            }
        }
        Ok(())
    }

    /// Whether the series is one file that lists its elements, each with so many scalars, one to a row.
    pub fn has_rows_of(&self, scalars: u64) -> bool {
        match &self.parts[..] {
            [(_, _, Part::Array(array))] => {
                matches!(array.dimensions[..], [_, columns] if columns == scalars)
            }
            [(_, _, Part::Table(table))] => table.dimensions()[1] == scalars,
            _ => false,
        }
    }

    /// Checks all that can be wrong with the series as part of `shape`, other than its values.
    fn check_layout(&self, shape: &Shape, first: u64) -> Result<(), Diagnostic> {
        self.check_names(shape, first)?;
        let element = formats::element_dimensions(shape);
        for (start, span, part) in &self.parts {
            // Two columns are what an element of two scalars calls for, and no integer has a decimal comma.
            if let Part::Table(table) = part
                && element.iter().product::<u64>() != 2
                && type_at(shape, first + start).is_some_and(Scalar::is_float)
            {
                table.check_is_unambiguous().map_err(|error| error.or_at(*span))?;
            }
        }
        self.check_dimensions(&element, first)
    }

    pub fn is_anything(&self, position: u64) -> bool {
        match &self.parts[self.part_at(position)] {
            (start, _, Part::Repeat(inner)) => inner.is_anything((position - start) % inner.length),
            (.., part) => matches!(part, Part::Anything),
        }
    }

    fn part_at(&self, position: u64) -> usize {
        self.parts.partition_point(|&(start, ..)| start <= position) - 1
    }

    /// Where the scalar at `position` is written.
    pub fn span_at(&self, position: u64) -> Span {
        self.parts[self.part_at(position)].1
    }

    /// Gives the scalars at `position`, `position` + `step` and so on.
    fn fill(
        &self,
        mut position: u64,
        step: u64,
        ty: Scalar,
        mut values: &mut [u64],
    ) -> Result<(), Diagnostic> {
        while !values.is_empty() {
            let index = self.part_at(position);
            let ((start, span, part), end) =
                (&self.parts[index], self.parts.get(index + 1).map_or(self.length, |next| next.0));
            let own;
            (own, values) = values.split_at_mut(values.len().min((end - position).div_ceil(step) as usize));
            part.fill(position - start, step, ty, own).map_err(|error| error.or_at(*span))?;
            position += own.len() as u64 * step;
        }
        Ok(())
    }

    /// Shows `visit` its scalars a run at a time, as those of the shape at `base` from `first` on.
    pub fn each_run(
        &self,
        (shape, base): (&Shape, u64),
        first: u64,
        mut visit: impl FnMut(Run, &[u64]),
    ) -> Result<(), Diagnostic> {
        self.check_layout(shape, first)?;
        let mut values = [0; Run::LONGEST];
        shape.try_runs(first..first + self.length, base, &mut |run| {
            let values = &mut values[..run.count];
            self.fill(run.ordinal - first, run.step, run.ty, values).map(|()| visit(run, values))
        })
    }

    /// Gives up the series' own memory, if that is already just what a buffer of `shape` holds.
    pub fn take_buffer(&mut self, shape: &Shape) -> Result<Option<Buffer>, Diagnostic> {
        self.check_layout(shape, 0)?;
        Ok(match &mut self.parts[..] {
            [(_, _, Part::Packed { ty, scalars } | Part::Array(npy::Array { ty, scalars, .. }))]
                if shape.packed() == Some(*ty) =>
            {
                Some(std::mem::take(scalars))
            }
            _ => None,
        })
    }
}

/// The type of a shape's scalar number `ordinal`.
fn type_at(shape: &Shape, ordinal: u64) -> Option<Scalar> {
    shape.try_runs(ordinal..ordinal + 1, 0, &mut |run| Err(run.ty)).err()
}

impl Part<'_> {
    fn of(shape: &Shape, buffer: &Buffer) -> Self {
        let packed = |ty| Self::Packed {
            ty,
            scalars: Buffer::from(&buffer.bytes()[..buffer.bytes().len().min(shape.size() as usize)]),
        };
        shape.packed().map_or_else(|| Self::Scalars(scalars(shape, buffer)), packed)
    }

    fn fill(&self, first: u64, step: u64, ty: Scalar, values: &mut [u64]) -> Result<(), Diagnostic> {
        let (length, stride) = (values.len(), step as usize);
        let indexed =
            values.iter_mut().enumerate().map(|(place, value)| (first + place as u64 * step, value));
        let held = |number: i128| match ty.range() {
            (least, greatest) if (least..=greatest).contains(&number) => Ok(number as u64),
            _ => Err(Diagnostic::new(format!(
                "this reaches {number}, which does not fit in {}",
                number::a(ty)
            ))),
        };
        let (empty, unlike) = (
            || Diagnostic::new("`:from` must be less than `:to`"),
            |found| Diagnostic::new(format!("found {}, wanted {}", number::a(found), number::a(ty))),
        );
        match self {
            Self::Literal(number) => values.fill(number.bits(ty)?),
            Self::Zeros | Self::Anything => values.fill(0),
            Self::Scalars(scalars) => {
                for (index, value) in indexed {
                    let (found, bits) = scalars[index as usize];
                    *value = if found == ty { bits } else { return Err(unlike(found)) };
                }
            }
            Self::Repeat(inner) => {
                let period = length.min(inner.length as usize);
                for (index, value) in indexed.take(period) {
                    inner.fill(index % inner.length, 1, ty, std::slice::from_mut(value))?;
                }
                let mut filled = period;
                while filled < length {
                    values.copy_within(..filled.min(length - filled), filled);
                    filled *= 2;
                }
            }
            Self::Iota { from, step } if ty.is_float() => {
                let (from, step) = (float(from, 0.0)?, float(step, 1.0)?);
                indexed.for_each(|(index, value)| {
                    *value = number::from_f64(ty, from + index as i64 as f64 * step)
                });
            }
            Self::Iota { from, step: by } => {
                let (from, by, last) =
                    (integer(from, 0)?, integer(by, 1)?, first + (length as u64 - 1) * step);
                [first, last]
                    .into_iter()
                    .try_for_each(|index| held(from + i128::from(index) * by).map(drop))?;
                indexed.for_each(|(index, value)| {
                    *value = index.wrapping_mul(by as u64).wrapping_add(from as u64) & ty.mask()
                });
            }
            Self::Random { seed, from, to } if ty.is_float() => {
                let (from, to) = Some((float(from, 0.0)?, float(to, 1.0)?))
                    .filter(|(from, to)| from < to)
                    .ok_or_else(empty)?;
                let (start, least) = (mix(*seed), number::from_f64(ty, from));
                for (index, value) in indexed {
                    let fraction = (mix(start.wrapping_add(index)) >> 11) as i64 as f64 / (1u64 << 53) as f64;
                    let bits = number::from_f64(ty, from * (1.0 - fraction) + to * fraction);
                    *value = if number::to_f64(ty, bits) < to { bits } else { least };
                }
            }
            Self::Random { seed, from, to } => {
                let (from, to) = Some((integer(from, ty.range().0)?, integer(to, ty.range().1 + 1)?))
                    .filter(|(from, to)| from < to)
                    .ok_or_else(empty)?;
                let (start, least, last) =
                    (mix(*seed), held(from)?, held(to - 1).map(|_| (to - from - 1) as u64)?);
                for (index, value) in indexed {
                    let random = mix(start.wrapping_add(index));
                    let above =
                        if last & last.wrapping_add(1) == 0 { random & last } else { random % (last + 1) };
                    *value = least.wrapping_add(above) & ty.mask();
                }
            }
            Self::Table(table) => {
                for (index, value) in indexed {
                    *value = table.scalar(index as usize, ty)?;
                }
            }
            // No buffer holds bools, so they fill any integer type as 0 and 1.
            Self::Array(array) if array.ty == Scalar::Bool && !ty.is_float() => {
                for (index, value) in indexed {
                    *value = u64::from(array.scalars.bytes()[index as usize] != 0);
                }
            }
            Self::Packed { ty: found, scalars } | Self::Array(npy::Array { ty: found, scalars, .. })
                if *found == ty =>
            {
                let bytes = ty.bytes() as usize;
                scalars.get_run(
                    Run {
                        ty,
                        count: length,
                        ordinal: first,
                        step,
                        offset: first as usize * bytes,
                        stride: stride * bytes,
                    },
                    values,
                );
            }
            &Self::Packed { ty: found, .. } => return Err(unlike(found)),
            Self::Array(array) => {
                let error =
                    formats::problem(&array.path, format!("it holds {}, but the buffer has {ty}", array.ty));
                return Err(error.note(format!(
                    "nothing converts silently; in NumPy, use `.astype(\"{}\")`",
                    npy::dtype(ty)
                )));
            }
        }
        Ok(())
    }
}

pub(super) fn scalars(shape: &Shape, buffer: &Buffer) -> Vec<(Scalar, u64)> {
    let mut scalars = Vec::new();
    shape.each(|ty, offset| scalars.push((ty, buffer.get(ty, offset))));
    scalars
}

/// SplitMix64's output for a state. Saved scripts depend on it, so it can never change.
fn mix(state: u64) -> u64 {
    let z = state.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let z = (z ^ z >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ z >> 31
}
