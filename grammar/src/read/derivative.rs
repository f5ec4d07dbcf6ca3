//! `tangent` and `gradient`.

use super::{Failed, Namespace, Read, Scope};
use crate::syntax::{Args, Form};
use crate::{Derivative, Diagnostic, Module, Word};

/// The function that it is the derivative of must have been declared.
pub(super) fn declare<'f>(
    module: &mut Module,
    scope: &mut Scope<'f>,
    form: &'f Form,
    mut args: Args<'f>,
) -> Read<()> {
    let (name, original) = (args.symbol("a name")?, args.next("a function's name")?);
    args.end()?;
    let word = original.symbol("a function's name")?;
    let of = match scope.funcs.get(word) {
        Some(&of) if module.funcs[of].entry.is_none() => of,
        Some(_) => {
            return Err(original
                .unwanted("a function")
                .note("an entry point has no parameters or results")
                .into());
        }
        None if scope.broken.contains(&(Namespace::Func, word)) => return Err(Failed(None)),
        None => {
            let error = Diagnostic::at(original.span, format!("no function is named `{word}`"));
            return Err(error.suggest(word, scope.funcs.keys().map(String::as_str)).into());
        }
    };
    let (body, mut wrt) = (&module.funcs[of].body, Derivative::all_parameters(module, of));
    if let Some(chosen) = args.option("wrt") {
        let name =
            |&index: &usize| body.locals[body.region.params[index]].name.as_deref().unwrap_or_default();
        let position = |own: &Form| {
            let word = own.symbol("a parameter's name")?;
            let missing = || own.unwanted("a parameter with floats").choices(word, wrt.iter().map(name));
            wrt.iter().copied().find(|index| name(index) == word).ok_or_else(missing)
        };
        wrt = chosen.items().iter().map(position).collect::<Result<_, _>>()?;
        if !wrt.is_sorted_by(|a, b| a < b) {
            return Err(
                Diagnostic::at(chosen.span, "name each parameter once, in the function's own order").into()
            );
        }
    }
    let direction = Word::from_word(form.head().unwrap_or_default()).expect("the form is a derivative");
    let derivative = Derivative { of, direction, wrt, trips: args.u32("trips")? };
    let func = derivative
        .declare(module, name.to_owned(), form.span)
        .map_err(|problem| Diagnostic::at(form.span, problem))?;
    scope.funcs.insert(name.to_owned(), module.funcs.push(func));
    Ok(())
}
