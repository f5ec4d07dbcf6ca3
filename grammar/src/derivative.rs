//! A function that is declared to be another's derivative. Its signature is decided here, and its body by a pass.

use crate::{Body, Func, FuncId, Imm, Inst, LocalData, Module, Op, Span, Ty, Value, words};

words! {
    pub enum Direction {
        Forward = "tangent",
        Reverse = "gradient",
    }
}

#[derive(Clone, Debug)]
pub struct Derivative {
    pub of: FuncId,
    pub direction: Direction,
    /// The positions of the parameters that it is with respect to, in order.
    pub wrt: Vec<usize>,
    /// The most trips of any loop whose trips are not known.
    pub trips: Option<u32>,
}

impl Module {
    pub fn has_floats(&self, ty: Ty) -> bool {
        self.contains(ty, &Ty::is_float)
    }
}

impl Derivative {
    /// The positions of all a function's parameters that have floats.
    pub fn all_parameters(module: &Module, of: FuncId) -> Vec<usize> {
        let params = module.funcs[of].params.iter().enumerate();
        params.filter(|&(_, &ty)| module.has_floats(ty)).map(|(index, _)| index).collect()
    }

    /// The function, with a body that only shows what it calls.
    ///
    /// It takes and gives all that the original does. A tangent also takes a change in each of `wrt`, and gives that in
    /// each result with floats. A gradient gives one for each of `wrt`, and unless the only such result is a scalar, it
    /// takes a weight for each.
    pub fn declare(self, module: &Module, name: String, span: Span) -> Result<Func, String> {
        let of = &module.funcs[self.of];
        let outputs = Vec::from_iter(of.results.iter().copied().filter(|&ty| module.has_floats(ty)));
        if outputs.is_empty() || self.wrt.is_empty() {
            let lacking = if outputs.is_empty() { "result" } else { "parameter" };
            return Err(format!("`{}` has no {lacking} with floats, so it has no derivative", of.name));
        }
        let own = Vec::from_iter(of.body.region.params.iter().map(|&param| of.body.locals[param].clone()));
        let inputs = self.wrt.iter().map(|&index| &own[index]);
        let (added, given): (Vec<LocalData>, Vec<Ty>) = match self.direction {
            Direction::Forward => {
                let change = |own: &LocalData| LocalData {
                    name: own.name.as_ref().map(|name| format!("d.{name}")),
                    ..*own
                };
                (inputs.map(change).collect(), outputs)
            }
            Direction::Reverse => {
                let weights = outputs.iter().filter(|_| !matches!(outputs[..], [Ty::Scalar(_)]));
                let weights = weights.map(|&ty| LocalData { ty, name: Some("weight".to_owned()) });
                (weights.collect(), inputs.map(|own| own.ty).collect())
            }
        };
        let mut body = Body::default();
        body.region.params = own.into_iter().chain(added).map(|param| body.locals.push(param)).collect();
        let arguments =
            body.region.params[..of.params.len()].iter().map(|&param| Value::from(param)).collect();
        let results = of.results.iter().map(|&ty| body.local(ty)).collect();
        body.region.insts = vec![
            Inst { results, ..Inst::new(Op::Call, Imm::Func(self.of), arguments, span) },
            Inst::new(Op::Unreachable, Imm::None, Vec::new(), span),
        ];
        let params = body.region.params.iter().map(|&param| body.locals[param].ty).collect();
        let results = [of.results.clone(), given].concat();
        Ok(Func { name, params, results, derivative: Some(self), body, span, ..Func::default() })
    }
}
