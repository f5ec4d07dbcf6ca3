//! Makes specialization constants plain constants, with the values that they now have, so that other passes can use them.

use sxir_grammar::{Diagnostic, Length, Module, Value, verify};

use crate::pipeline::Context;
use crate::retype::{Change, retype};

pub(crate) fn specialize(module: &mut Module, context: &mut Context) -> Result<(), Diagnostic> {
    let only = context.argument.map(|name| {
        let known = module.constants.values().filter(|own| own.spec_id.is_some()).map(|own| &*own.name);
        let missing =
            || Diagnostic::new(format!("no specialization constant is named `{name}`")).choices(name, known);
        module.spec_constant_named(name).ok_or_else(missing)
    });
    let only = only.transpose()?;
    for id in module.constants.keys() {
        let constant = &module.constants[id];
        let varies =
            |operand: &Value| matches!(*operand, Value::Constant(id) if module.constants[id].varies());
        let is_settled = match &constant.formula {
            Some(formula) => {
                module.literal(constant.value).scalars.is_some()
                    && !formula.region.any(&|inst| inst.operands.iter().any(varies))
            }
            None => only.is_none_or(|only| only == id) && !constant.is_pinned,
        };
        if is_settled {
            (module.constants[id].spec_id, module.constants[id].formula) = (None, None);
        }
    }
    // Sizes that could vary have not been checked until now.
    if module.constants.values().any(|constant| !constant.varies()) {
        verify(module).map_err(|mut errors| errors.remove(0))?;
    }
    let settled = module.declarations();
    let length = |length| match length {
        Length::Spec(id) if !settled.constants[id].varies() => {
            settled.length(length).map_or(length, Length::Fixed)
        }
        _ => length,
    };
    retype(module, Change { scalar: &|scalar| scalar, length: &length, spared: &[] });
    Ok(())
}
