//! An expression that is asked of a paused workgroup. What its names mean depends on where that is.

use sxir_grammar::syntax::Form;
use sxir_grammar::{Diagnostic, FuncId, Module, Ty, read};
use sxir_interp::{Moment, Seen};

use super::lanes::{self, Across};

pub(super) struct Watch<'f> {
    form: &'f Form,
    symbols: Vec<&'f str>,
    /// What it has read as, for each list of the types that its symbols have had.
    readings: Vec<(Vec<Option<Ty>>, Reading)>,
}

type Reading = Result<(Module, FuncId), Diagnostic>;

impl<'f> Watch<'f> {
    pub fn new(form: &'f Form) -> Self {
        let (mut symbols, mut unseen) = (Vec::new(), vec![form]);
        while let Some(form) = unseen.pop() {
            symbols.extend(form.as_symbol().filter(|symbol| !symbols.contains(symbol)));
            unseen.extend(form.tail());
        }
        Self { form, symbols, readings: Vec::new() }
    }

    pub fn names_a_buffer(&self, module: &Module) -> bool {
        self.symbols
            .iter()
            .filter_map(|name| module.global_named(name))
            .any(|id| module.global_pointer(id).space.is_host())
    }

    fn read(&mut self, moment: &Moment) -> &Reading {
        let types = Vec::from_iter(
            self.symbols
                .iter()
                .map(|&symbol| moment.names().find(|&(name, _)| name == symbol).map(|(_, ty)| ty)),
        );
        let index = self.readings.iter().position(|(known, _)| *known == types).unwrap_or_else(|| {
            let (mut module, params) = (
                moment.module().clone(),
                self.symbols.iter().zip(&types).filter_map(|(&name, &ty)| Some((name, ty?))),
            );
            let func = read::expression(&mut module, &Vec::from_iter(params), self.form)
                .map_err(|mut errors| errors.remove(0));
            self.readings.push((types, func.map(|func| (module, func))));
            self.readings.len() - 1
        });
        &self.readings[index].1
    }

    /// Whether it is true in some active lane. Where its names mean nothing, it is not.
    pub fn holds(&mut self, moment: &Moment) -> bool {
        let Ok((module, func)) = self.read(moment) else { return false };
        let is_true = |values: Vec<(Ty, Seen)>| values == [(Ty::BOOL, vec![Some(1)])];
        moment.active().any(|lane| moment.evaluate(module, &module.funcs[*func], lane).is_ok_and(is_true))
    }

    /// Why it could never hold, if it has been read anywhere and that never gave a bool.
    pub fn problem(&self) -> Option<Diagnostic> {
        let problems = self.readings.iter().map(|(types, reading)| {
            let problem = match reading {
                Ok((module, func)) if module.funcs[*func].results == [Ty::BOOL] => return None,
                Ok(_) => self.form.unwanted("a condition"),
                Err(error) => error.clone(),
            };
            Some((types.iter().flatten().count(), problem))
        });
        problems
            .collect::<Option<Vec<_>>>()?
            .into_iter()
            .max_by_key(|&(known, _)| known)
            .map(|(_, problem)| problem)
    }

    /// Each of its values. A lane in which it has none, for an index that is out of bounds, shows `!`.
    pub fn across(&mut self, moment: &Moment, lanes: usize) -> Result<Vec<Across>, Diagnostic> {
        let (module, func) = self.read(moment).as_ref().map_err(Diagnostic::clone)?;
        let found = Vec::from_iter(
            moment.active().map(|lane| (lane, moment.evaluate(module, &module.funcs[*func], lane))),
        );
        let model = found
            .iter()
            .map(|(_, own)| own)
            .reduce(|one, next| if one.is_ok() { one } else { next })
            .expect("some lane is active");
        let each = model.as_ref().map_err(Diagnostic::clone)?.iter().enumerate().map(|(index, &(ty, _))| {
            let mut across = Across::new(module, ty, lanes);
            for (lane, values) in &found {
                across.texts[*lane] = Some(
                    values
                        .as_ref()
                        .map_or("!".to_owned(), |values| lanes::text(module, ty, &values[index].1)),
                );
            }
            across
        });
        Ok(each.collect())
    }
}
