//! Edits to a module's instructions. They are numbered as `rewrite` meets them, a construct after all that is inside it.

use sxir_grammar::{
    Binding, Builder, Effect, Global, Imm, Inst, Length, Module, Op, Pointer, Scalar, Shape, Space, Span, Ty,
    Value,
};
use sxir_interp::{Bound, Buffer};
use sxir_passes::{Pipeline, instructions, rewrite, substitute};

use super::{Reducer, Specimen};

const PASSES: [&str; 12] = [
    "O",
    "inline",
    "specialize,sccp",
    "localize,sroa,mem2reg",
    "mem2reg",
    "sccp",
    "simplify-control",
    "fold-paths",
    "gvn",
    "forward-loads",
    "simplify",
    "unroll,sccp,simplify-control",
];

#[derive(Clone, Copy)]
enum Edit {
    /// Its results become this number.
    Literal(u8),
    Operand(usize),
    /// A construct becomes one of its regions, or loses all that one of them holds.
    Only(usize),
    Empty(usize),
    /// Its result becomes the only output.
    Output,
    /// Its result is loaded from a new buffer, which holds what it was.
    Input,
}

impl Reducer<'_> {
    pub(super) fn code(&mut self) {
        let count = |specimen: &Specimen| instructions(&specimen.case.module);
        self.stretches(count, 2, |reducer, gone| {
            let module = edited(&reducer.best.case.module, |index, b, inst| {
                let is_effect = inst.results.is_empty() && !inst.op.is_terminator();
                if is_effect && gone.contains(&index) { Vec::new() } else { b.push(inst) }
            });
            reducer.after(&module)
        });
        self.whole();
        for edits in [
            &[Edit::Output][..],
            &[
                Edit::Literal(0),
                Edit::Only(0),
                Edit::Only(1),
                Edit::Only(2),
                Edit::Only(3),
                Edit::Input,
                Edit::Operand(0),
                Edit::Operand(1),
                Edit::Operand(2),
                Edit::Empty(0),
                Edit::Empty(1),
                Edit::Empty(2),
                Edit::Literal(1),
            ],
        ] {
            let mut end = count(&self.best);
            while end > 0 {
                edits.iter().any(|&edit| self.attempt(|reducer| reducer.edit(end - 1, edit)));
                end = (end - 1).min(count(&self.best));
            }
        }
        self.whole();
    }

    fn whole(&mut self) {
        for passes in PASSES {
            let passes: Pipeline = format!("{passes},{}", self.cleanup).parse().expect("the passes exist");
            self.attempt(|reducer| {
                reducer.best.with_module(Module::clone(&reducer.best.case.module), &passes)
            });
        }
    }

    fn edit(&self, target: usize, edit: Edit) -> Option<Specimen> {
        if let Edit::Output | Edit::Input = edit {
            return self.through_buffer(target, matches!(edit, Edit::Input));
        }
        let mut applies = false;
        let module = edited(&self.best.case.module, |index, b, inst| {
            let replacement = (index == target).then(|| replace(b, &inst, edit)).flatten();
            applies |= replacement.is_some();
            replacement.unwrap_or_else(|| b.push(inst))
        });
        self.after(applies.then_some(&module)?)
    }

    /// To load a value, it is first stored and the reference is run.
    fn through_buffer(&self, target: usize, loads: bool) -> Option<Specimen> {
        let Specimen { case, inputs, .. } = &self.best;
        let (invocations, mut module, mut found) =
            (self.best.invocations(), Module::clone(&case.module), None);
        let is_flat = invocations == u64::from(case.groups[0] * module.workgroup_size(case.kernel)[0]);
        edited(&module, |index, b, inst| {
            found = found.or(inst
                .results
                .first()
                .filter(|_| index == target && inst.results.len() == 1 && is_flat)
                .map(|&result| b.ty(result.into())));
            b.push(inst)
        });
        let ty = found.filter(|ty| ty.scalar().is_some())?;
        let stored = if ty.scalar() == Some(Scalar::Bool) { ty.with_scalar(Scalar::U32) } else { ty };
        let pointer = Pointer::new(
            Space::Buffer,
            if invocations == 1 { stored } else { module.array_ty(stored, Length::Runtime) },
        );
        let index = (0..).find(|&index| {
            module.globals.values().all(|global| global.binding != Some(Binding { set: 0, index }))
        })?;
        let global = Global::new(
            module.unused_name(if loads { "x" } else { "result" }),
            module.pointer_ty(pointer),
            Span::default(),
        );
        let global = module.globals.push(Global { binding: Some(Binding { set: 0, index }), ..global });
        let size = Shape::of(&module, pointer.pointee, pointer.layout, invocations).size();

        let mut declared = self.best.clone();
        declared.case.module = module.into();
        declared.case.bindings.push(Bound::whole(global, inputs.len()));
        declared.inputs.push(Buffer::zeroed(size as usize)?);
        let place = |b: &mut Builder| match invocations {
            1 => Value::Global(global),
            _ => {
                let own = b.inst(Op::GlobalId, Imm::Axis(0), &[])[0];
                b.op(Op::At, &[Value::Global(global), own])
            }
        };
        let storing = edited(&declared.case.module, |index, b, inst| {
            let is_output = inst.op == Op::Store && b.pointer(inst.operands[0]).space == Space::Buffer;
            let results = if is_output && !loads { Vec::new() } else { b.push(inst) };
            if index == target {
                let (value, place) =
                    (b.convert(results[0], stored.scalar().expect("it has numbers")), place(b));
                b.store(place, value);
            }
            results
        });
        if !loads {
            return declared.with_module(with_one_position(storing), &self.cleanup);
        }
        let (run, mut outputs) =
            (declared.with_module(storing, &Pipeline::default())?, declared.inputs.clone());
        run.case.dispatch().run(&mut outputs).ok()?;
        declared.inputs[inputs.len()] = outputs.pop()?;
        let loading = edited(&declared.case.module, |index, b, inst| {
            if index != target {
                return b.push(inst);
            }
            let place = place(b);
            let loaded = b.op(Op::Load, &[place]);
            vec![b.convert(loaded, ty.scalar().expect("it has numbers"))]
        });
        declared.with_module(with_one_position(loading), &self.cleanup)
    }
}

fn edited(module: &Module, mut replace: impl FnMut(usize, &mut Builder, Inst) -> Vec<Value>) -> Module {
    let (mut module, mut indices) = (module.clone(), 0..);
    rewrite(&mut module, |b, inst| replace(indices.next().unwrap_or_default(), b, inst));
    module
}

/// With each function asking for its `global-id` once, at its start.
fn with_one_position(mut module: Module) -> Module {
    for func in module.funcs.values_mut() {
        let mut asked = Vec::new();
        func.body.region.walk(&mut |inst| {
            asked.extend((inst.op == Op::GlobalId && inst.imm == Imm::Axis(0)).then(|| inst.results[0]))
        });
        if !asked.is_empty() {
            let first = Inst {
                results: vec![func.body.local(Ty::U32)],
                ..Inst::new(Op::GlobalId, Imm::Axis(0), Vec::new(), Span::default())
            };
            substitute(&mut func.body.region, &mut |local| asked.contains(&local).then(|| first.result()));
            func.body.region.insts.insert(0, first);
        }
    }
    module
}

fn replace(b: &mut Builder, inst: &Inst, edit: Edit) -> Option<Vec<Value>> {
    let types = Vec::from_iter(inst.results.iter().map(|&result| b.ty(result.into())));
    let numbers = |b: &mut Builder, number: u8| {
        let each = types.iter().map(|&ty| match ty.scalar() {
            Some(_) => Some(b.number(ty, number)),
            None => (!ty.is_pointer()).then(|| b.module.splat(ty, 0)),
        });
        each.collect::<Option<Vec<Value>>>()
    };
    match edit {
        _ if inst.op.effect() == Effect::Terminator => None,
        Edit::Literal(number) => numbers(b, number).filter(|values| number == 0 || !values.is_empty()),
        Edit::Operand(index) => inst
            .operands
            .get(index)
            .filter(|&&operand| types == [b.ty(operand)])
            .map(|&operand| vec![operand]),
        Edit::Only(index) => {
            let (mut region, zeros, label) = (
                inst.regions.get(index).filter(|_| inst.op != Op::Block)?.clone(),
                numbers(b, 0)?,
                inst.label(),
            );
            let params = std::mem::take(&mut region.params);
            substitute(&mut region, &mut |local| {
                Some(inst.operands[params.iter().position(|&param| param == local)?])
            });
            region.walk_mut(&mut |jump| {
                if jump.continues(label) {
                    (jump.op, jump.operands) = (Op::Exit, zeros.clone());
                }
            });
            Some(b.construct(Op::Block, Imm::Label(label), &[], vec![region], &types))
        }
        Edit::Empty(index) => {
            let (mut inst, zeros) = (inst.regions.get(index).map(|_| inst.clone())?, numbers(b, 0)?);
            inst.regions[index].insts = vec![Inst::new(Op::Exit, Imm::Label(inst.label()), zeros, inst.span)];
            if let Imm::Cases(_, cases) = &mut inst.imm
                && index < cases.len()
                && cases.len() > 1
            {
                cases.remove(index);
                inst.regions.remove(index);
            }
            Some(b.push(inst))
        }
        Edit::Output | Edit::Input => None,
    }
}
