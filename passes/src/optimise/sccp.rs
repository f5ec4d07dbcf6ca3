//! Puts a literal in the place of each value that is the same on every way that can be taken, round loops too, and
//! then takes the branches that are decided.

use sxir_grammar::Module;

use super::fold::fold;
use crate::analysis::constants;
use crate::rewrite::substitute;

pub(crate) fn sccp(module: &mut Module) {
    for func in module.funcs.keys() {
        let known = constants::known(module, &module.funcs[func].body);
        let mut body = std::mem::take(&mut module.funcs[func].body);
        substitute(&mut body.region, &mut |local| {
            known.get(&local).map(|bits| module.composite(body.locals[local].ty, bits.clone()))
        });
        if !known.is_empty() {
            super::dce::sweep(&mut body, &|inst| {
                inst.op.is_removable() && inst.results.iter().any(|result| known.contains_key(result))
            });
        }
        module.funcs[func].body = body;
    }
    fold(module);
}
