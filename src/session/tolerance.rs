//! Compares values with those that were expected, bit for bit or within a tolerance.

use std::collections::BTreeMap;

use sxir_grammar::syntax::{Args, Form};
use sxir_grammar::{Diagnostic, Run, Scalar, Shape, number};
use sxir_interp::{Buffer, Compare};

use super::series::Series;

/// Differences that are listed for one expectation.
const SHOWN: usize = 5;

/// How far a value may be from the one expected. Being within any of them is enough.
pub(super) struct Tolerance {
    absolute: Option<f64>,
    relative: Option<f64>,
    ulps: Option<u64>,
    /// How each value found must stand to the one given, if it need not be equal.
    relation: Option<Compare>,
    /// The most that the root of the mean of the squared differences may be. Then no one value matters.
    rmse: Option<f64>,
}

impl Tolerance {
    pub fn read(args: &Args) -> Result<Self, Diagnostic> {
        let amount = |name| {
            let read = |form: &Form| {
                Some(f64::from_bits(form.scalar(Scalar::F64)?))
                    .filter(|amount| (0.0..f64::INFINITY).contains(amount))
                    .ok_or_else(|| form.unwanted("a number from 0 up"))
            };
            args.option(name).map(read).transpose()
        };
        Ok(Self {
            absolute: amount("tolerance")?,
            relative: amount("relative")?,
            relation: args.word("compare")?,
            rmse: amount("rmse")?,
            ulps: args.option("ulps").map(|ulps| ulps.scalar(Scalar::U64)).transpose()?,
        })
    }

    fn accepts(&self, ty: Scalar, found: u64, wanted: u64) -> bool {
        if let Some(relation) = self.relation {
            let order = if ty.is_float() {
                number::to_f64(ty, found).partial_cmp(&number::to_f64(ty, wanted))
            } else {
                Some(ty.to_i128(found).cmp(&ty.to_i128(wanted)))
            };
            return relation.holds(order);
        }
        if ty.same(found, wanted) || self.rmse.is_some() {
            return true;
        }
        // Floats of one sign are in the same order as their bits.
        let steps = number::distance(ty, found, wanted);
        let size = number::to_f64(ty, wanted).abs();
        let distance = if ty.is_float() {
            (number::to_f64(ty, found) - number::to_f64(ty, wanted)).abs()
        } else {
            steps as f64
        };
        distance.is_finite()
            && (self.absolute.is_some_and(|most| distance <= most)
                || self.relative.is_some_and(|most| distance <= most * size)
                || self.ulps.is_some_and(|most| steps <= most))
    }
}

/// Returns the failure, if the scalars of `buffer` from `first` on are not those of `series`.
pub(super) fn compare(
    name: &str,
    (shape, buffer): (&Shape, &Buffer),
    first: u64,
    series: &Series,
    tolerance: &Tolerance,
) -> Result<Option<Diagnostic>, Diagnostic> {
    let mut differences = BTreeMap::new();
    let mut wrong = 0;
    let mut squares = 0.0;
    let mut held = [0; Run::LONGEST];
    series.each_run((shape, 0), first, |run @ Run { ty, .. }, expected| {
        let held = &mut held[..run.count];
        buffer.get_run(run, held);
        if held == expected && tolerance.relation.is_none() {
            return;
        }
        for ((&found, &wanted), ordinal) in
            held.iter().zip(expected).zip((run.ordinal..).step_by(run.step as usize))
        {
            if tolerance.rmse.is_some() && !ty.same(found, wanted) && !series.is_anything(ordinal - first) {
                squares += (number::to_f64(ty, found) - number::to_f64(ty, wanted)).powi(2);
            }
            if !tolerance.accepts(ty, found, wanted) && !series.is_anything(ordinal - first) {
                wrong += 1;
                if differences.len() < SHOWN
                    || differences.last_key_value().is_some_and(|(&last, _)| ordinal < last)
                {
                    differences.insert(ordinal, [found, wanted].map(|bits| number::format(ty, bits)));
                    (differences.len() > SHOWN).then(|| differences.pop_last());
                }
            }
        }
    })?;
    let relation = tolerance.relation.map_or(String::new(), |relation| format!("{relation} "));
    let differences = Vec::from_iter(differences.into_iter().map(|(ordinal, [found, wanted])| {
        (ordinal, format!("`{name}{}` is {found}, but {relation}{wanted} was expected", shape.path(ordinal)))
    }));
    let rmse = (squares / series.len() as f64).sqrt();
    if let Some(most) = tolerance.rmse.filter(|&most| rmse > most || rmse.is_nan()) {
        return Ok(Some(Diagnostic::at(
            series.span_at(0),
            format!("`{name}` has a root-mean-square error of {rmse}, but at most {most} was expected"),
        )));
    }
    let Some(((ordinal, message), others)) = differences.split_first() else { return Ok(None) };
    let mut failure = Diagnostic::at(series.span_at(ordinal - first), message);
    failure.notes.extend(others.iter().map(|(_, difference)| difference.clone()));
    Ok(Some(if series.len() > 1 {
        failure.note(format!("{wrong} of {} differ", series.len()))
    } else {
        failure
    }))
}
