//! The steps that draw a dispatch or its results.

use std::path::{Path, PathBuf};

use sxir_grammar::read::Syntax;
use sxir_grammar::syntax::{Args, Doc, Form};
use sxir_grammar::{Diagnostic, Shape, count};
use sxir_interp::Buffer;

use super::data::filled;
use super::debug::group_number;
use super::run::Attempt;
use super::settings::device_name;
use super::{Errors, Event, Session};
use crate::inspect::picture::{Picture, Subject};
use crate::inspect::profile::Profile;
use crate::inspect::timeline::Timeline;

pub(super) const SEEING: &[Syntax] = &[
    Syntax {
        usage: "(timeline [:group N] [:rows N] [:save \"PATH\"])",
        summary: "Draws a workgroup of the last dispatch, lanes against time, with its barriers; or saves that as .svg.",
    },
    Syntax {
        usage: "(profile)",
        summary: "Prints each line of the last dispatch with its executions, busy lanes, coalescing and bank conflicts.",
    },
    Syntax {
        usage: "(picture NAME [:width N] [:against OTHER] [:save \"PATH\"])",
        summary: "Draws a buffer or an image, or where it differs from another, from a series or on a device; or saves that as .png.",
    },
];

/// Rows of a timeline, in a terminal and in a file, unless more are asked for.
const ROWS: [u32; 2] = [60, 1000];
const MOST_ROWS: u32 = 100_000;

impl Session {
    pub(super) fn seeing_step(&mut self, form: &Form, mut args: Args) -> Result<(), Errors> {
        match form.head().unwrap_or_default() {
            "timeline" => args.end().and_then(|()| self.timeline(&args))?,
            "profile" => args.end().and_then(|()| self.profile())?,
            _ => self.as_paused(|session| session.picture(&mut args))?,
        }
        Ok(())
    }

    /// The file that `:save` names, if it is given.
    fn destination(&self, args: &Args, what: &str, ending: &str) -> Result<Option<PathBuf>, Diagnostic> {
        args.option("save").map(|file| self.path_to_write(file, what, &[ending])).transpose()
    }

    fn keep(&mut self, path: &Path, bytes: &[u8]) -> Result<(), Diagnostic> {
        self.write_file(path, &[bytes])?;
        self.note_saved(path);
        Ok(())
    }

    fn timeline(&mut self, args: &Args) -> Result<(), Diagnostic> {
        let (Attempt { case, inputs, .. }, path) =
            (self.attempt("draw")?, self.destination(args, "a timeline", "svg")?);
        let rows = args.u32("rows")?.unwrap_or(ROWS[usize::from(path.is_some())]);
        if !(1..=MOST_ROWS).contains(&rows) {
            return Err(Diagnostic::new(format!("a timeline has 1 to {MOST_ROWS} rows")));
        }
        let timeline = Timeline::new(
            case,
            inputs,
            group_number(case, args.option("group"))?,
            rows as usize,
            &self.sources,
        );
        timeline.fault.clone().filter(|error| error.code().is_none()).map_or(Ok(()), Err)?;
        match path {
            Some(path) => self.keep(&path, timeline.svg().as_bytes())?,
            None => self.events.push(Event::Drawn(timeline.draw())),
        }
        Ok(())
    }

    fn profile(&mut self) -> Result<(), Diagnostic> {
        let Attempt { case, inputs, .. } = self.attempt("profile")?;
        let Profile { costs, mut drawing, fault } = Profile::new(case, inputs, &self.sources);
        match fault {
            Some(error) if error.code().is_none() => return Err(error),
            fault => drawing.plain(
                fault.map(|fault| format!("; it ends in a fault: {}\n", fault.message)).unwrap_or_default(),
            ),
        };
        self.events.extend([Event::Drawn(drawing), Event::Profiled(costs)]);
        Ok(())
    }

    fn picture(&mut self, args: &mut Args) -> Result<(), Diagnostic> {
        let name = args.next("a buffer's name")?;
        let path = self.destination(args, "a picture", "png")?;
        args.end()?;
        let (subject, shape) = (self.subject(name)?, self.buffer(name)?.0);
        let other = args
            .option("against")
            .map(|other| {
                Ok::<_, Diagnostic>((
                    format!("`{}`", Doc::from(other).one_line()),
                    self.other_result(name, &shape, other)?,
                ))
            })
            .transpose()?;
        let texels = self.data_of(&subject)?.texels.filter(|texels| texels.shape() == shape);
        let drawn = Subject { name: &subject.name, shape: &shape, buffer: &self.buffer(name)?.1, texels };
        let picture = Picture::new(
            &drawn,
            args.u32("width")?.map(|width| width as usize),
            other.as_ref().map(|(name, buffer)| (&**name, buffer)),
        )?;
        match path {
            Some(path) => self.keep(&path, &picture.png()?)?,
            None => self.events.push(Event::Drawn(picture.draw(self.options.has_colour))),
        }
        Ok(())
    }

    /// What another buffer holds, a series gives, or the last dispatch leaves in `name` on a device.
    fn other_result(&mut self, name: &Form, shape: &Shape, other: &Form) -> Result<Buffer, Diagnostic> {
        if other.as_symbol().is_some() && !self.is_buffer(other) {
            let (device, Attempt { case, keys, inputs, fault }) =
                (self.options.devices.get(device_name(other)?)?, self.attempt("compare")?.clone());
            let mut buffers = inputs.to_vec();
            match device {
                _ if fault.is_some() => {
                    return Err(Diagnostic::new("the last dispatch is at fault, so no device is given it"));
                }
                Some(device) => device.run(&case.dispatch(), &mut buffers)?,
                None => drop(case.dispatch().run(&mut buffers)?),
            }
            return self.with_buffers(&keys, buffers, |session| Ok(session.buffer(name)?.1.into_owned()));
        }
        let series = match self.is_buffer(other) {
            true => self
                .buffer(other)
                .map(|(shape, buffer)| super::series::Series::of(&shape, &buffer, other.span))?,
            false => self.series_for(Some(&self.subject(name)?), &[other])?,
        };
        if series.len() != shape.scalar_count() {
            return Err(Diagnostic::at(
                other.span,
                format!("found {}, wanted {}", count(series.len(), "scalar"), shape.scalar_count()),
            ));
        }
        filled(shape, series)
    }
}
