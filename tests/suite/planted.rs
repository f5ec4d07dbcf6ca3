//! Miscompiles of the kinds that real compilers have had, each as a wrong rewrite of one instruction.

use sxir::grammar::{Builder, Imm, Inst, Op, Region, Scalar, Scan, Ty, Value, number};

/// It gives what stands for the instruction's results, or else leaves the instruction, which it may have changed.
pub type Plant = fn(&mut Builder, &mut Inst) -> Option<Vec<Value>>;

pub const PLANTS: &[(&str, Plant)] = &[
    ("control: a loop makes at least one trip", |_, inst| {
        let body = &mut of(inst, Op::Loop)?.regions[0].insts;
        let test = body.iter().position(|own| own.op == Op::If).filter(|&at| body[at].guarded().is_some())?;
        let (test, last) = (body.remove(test), body.len() - 1);
        body.insert(last, test);
        None
    }),
    ("control: a loop's values are copied one after another", |_, inst| {
        let (label, params) = (of(inst, Op::Loop)?.label(), inst.regions[0].params.clone());
        within(inst, |jump| {
            for later in
                (0..jump.operands.len()).filter(|_| jump.op == Op::Continue && jump.imm == Imm::Label(label))
            {
                let earlier = params[..later].iter().position(|&param| jump.operands[later] == param.into());
                jump.operands[later] = jump.operands[earlier.unwrap_or(later)];
            }
        })
    }),
    ("control: a loop's result is its first value", |_, inst| {
        let (label, params, initial) =
            (of(inst, Op::Loop)?.label(), inst.regions[0].params.clone(), inst.operands.clone());
        within(inst, |jump| {
            for value in jump.exits(label).then_some(&mut jump.operands).into_iter().flatten() {
                *value = params
                    .iter()
                    .position(|&param| *value == param.into())
                    .map_or(*value, |index| initial[index]);
            }
        })
    }),
    ("control: unrolling drops the last trip", |b, inst| {
        let test = of(inst, Op::Loop)?.regions[0].insts.iter_mut().find(|own| own.op == Op::Ge)?;
        let limit = literal(b, test.operands[1]).filter(|&limit| limit == 4.0)?;
        test.operands[1] = b.number(b.ty(test.operands[1]), limit - 1.0);
        None
    }),
    ("control: an exit from two loops leaves only the inner", |_, inst| {
        within(of(inst, Op::Loop)?, |inner| {
            drop(of(inner, Op::Loop).and_then(|inner| capture(inner, Op::Exit)))
        })
    }),
    ("control: a continue in a switch is a break", |_, inst| capture(of(inst, Op::Switch)?, Op::Continue)),
    ("control: a return in a loop is a break", |_, inst| capture(of(inst, Op::Loop)?, Op::Return)),
    ("control: a shared case loses a selector", |_, inst| cases(inst, |case| case.truncate(1))),
    ("control: a negative case is never taken", |b, inst| {
        let ty = b.scalar(of(inst, Op::Switch)?.operands[0]);
        cases(inst, |case| case.iter_mut().filter(|bits| ty.to_i128(**bits) < 0).for_each(|bits| *bits ^= 64))
    }),
    ("control: an empty arm is dropped and the test not inverted", |_, inst| {
        let label = of(inst, Op::If)?.label();
        let is_empty =
            matches!(&inst.regions[0].insts[..], [only] if only.exits(label) && only.operands.is_empty());
        inst.regions.swap(0, usize::from(is_empty));
        None
    }),
    ("control: a store is taken out of its branch", |b, inst| {
        hoist(b, of(inst, Op::If)?, |op| op == Op::Store)
    }),
    ("integers: a signed division by a power of two is a shift", |b, inst| {
        let power = literal(b, signed(b, of(inst, Op::Div)?)?.operands[1])
            .map(f64::log2)
            .filter(|power| power.fract() == 0.0)?;
        (inst.op, inst.operands[1]) = (Op::Shr, b.number(b.ty(inst.operands[0]), power));
        None
    }),
    ("integers: a remainder takes the divisor's sign", |b, inst| swap(signed(b, inst)?, Op::Rem, Op::Mod)),
    ("integers: a signed shift brings in zeros", |b, inst| as_unsigned(b, of(inst, Op::Shr)?)),
    ("integers: a high product is unsigned", |b, inst| as_unsigned(b, of(inst, Op::MulHigh)?)),
    ("integers: a field is not sign-extended", |b, inst| as_unsigned(b, of(inst, Op::BitExtract)?)),
    ("integers: a difference of constants is folded backwards", |b, inst| {
        literal(b, of(inst, Op::Sub)?.operands[0]).zip(literal(b, inst.operands[1]))?;
        inst.operands.swap(0, 1);
        None
    }),
    ("integers: a shift there and back is dropped", |b, inst| undone(b, inst, Op::Shl, Op::Shr)),
    ("integers: a product and a quotient are dropped", |b, inst| {
        undone(b, signed(b, inst)?, Op::Mul, Op::Div)
    }),
    ("integers: a sum is taken not to wrap", |b, inst| {
        let sum = made(b, of(inst, Op::Lt)?.operands[0], Op::Add)
            .filter(|sum| sum.operands.contains(&inst.operands[1]))?;
        (b.ty(sum.result()) == Ty::U32).then(|| vec![b.boolean(false)])
    }),
    ("integers: a 64-bit product is made in 32", |b, inst| {
        let ty =
            Some(b.scalar(of(inst, Op::Mul)?.result())).filter(|ty| ty.is_integer() && ty.bits() == 64)?;
        let product = b.push(inst.clone())[0];
        let low = b.convert(product, Scalar::integer(32, ty.is_signed()));
        Some(vec![b.convert(low, ty)])
    }),
    ("integers: an i8 is widened with zeros", |b, inst| {
        let narrow = Some(of(inst, Op::Convert)?.operands[0]).filter(|&own| b.scalar(own) == Scalar::I8)?;
        inst.operands[0] = b.convert(narrow, Scalar::U8);
        None
    }),
    ("floats: a product with zero is zero", |b, inst| {
        let zero =
            *float(b, of(inst, Op::Mul)?)?.operands.iter().find(|&&own| literal(b, own) == Some(0.0))?;
        Some(vec![zero])
    }),
    ("floats: a number equals itself", |b, inst| {
        let has_twins = matches!(float(b, of(inst, Op::Eq)?)?.operands[..], [one, other] if one == other);
        has_twins.then(|| vec![b.module.splat(b.ty(inst.result()), 1)])
    }),
    ("floats: a comparison is inverted as if there were no NaN", |b, inst| {
        let less = b.op(Op::Lt, &float(b, of(inst, Op::Ge)?)?.operands);
        Some(vec![b.op(Op::Not, &[less])])
    }),
    ("floats: a strict product and sum are fused", |b, inst| {
        let product = made(b, float(b, of(inst, Op::Add)?)?.operands[0], Op::Mul)?;
        Some(vec![
            b.try_inst(Op::Fma, Imm::None, &[product.operands[0], product.operands[1], inst.operands[1]])
                .ok()?[0],
        ])
    }),
    ("floats: a sum and a difference are dropped", |b, inst| undone(b, float(b, inst)?, Op::Add, Op::Sub)),
    ("floats: floor truncates", |_, inst| swap(inst, Op::Floor, Op::Trunc)),
    ("floats: a tie is rounded away from zero", |_, inst| swap(inst, Op::RoundEven, Op::Round)),
    ("floats: an f64 constant goes through f32", |b, inst| {
        let wide = inst
            .operands
            .iter_mut()
            .find(|own| b.ty(**own) == Scalar::F64.into() && literal(b, **own).is_some())?;
        *wide = b.number(Scalar::F64, literal(b, *wide)? as f32);
        None
    }),
    ("memory: a load is reused across a store to a variable index", |b, inst| {
        let place = of(inst, Op::Load)?.operands[0];
        let earlier = b.insts.iter().rposition(|own| own.op == Op::Load && own.operands[0] == place)?;
        let mut stores = b.insts[earlier..].iter().filter(|own| own.op == Op::Store);
        let is_dynamic = |store: &Inst| {
            made(b, store.operands[0], Op::At)
                .is_some_and(|at| at.operands[at.operands.len() - 1].local().is_some())
        };
        stores.all(is_dynamic).then(|| vec![b.insts[earlier].result()])
    }),
    ("memory: a load is taken out of a loop that stores to it", |b, inst| {
        hoist(b, of(inst, Op::Loop)?, |op| op == Op::Load)
    }),
    ("memory: pointer parameters are taken to differ", |b, inst| {
        let [.., first, second] = &mut of(inst, Op::Call)?.operands[..] else { return None };
        let value = (first == second && b.ty(*first).is_pointer()).then(|| b.op(Op::Load, &[*first]))?;
        *second = b.typed(Op::Var, b.ty(value), &[value]);
        None
    }),
    ("memory: a store to one component writes the first", |b, inst| {
        let [whole, index] = &mut of(inst, Op::At)?.operands[..] else { return None };
        *index = matches!(b.pointer(*whole).pointee, Ty::Vector(3, _)).then(|| b.index(0))?;
        None
    }),
    ("memory: a variable in a loop is set only once", |b, inst| {
        hoist(b, of(inst, Op::Loop)?, |op| op == Op::Var)
    }),
    ("memory: a barrier in a loop is dropped", |_, inst| {
        of(inst, Op::Loop)?.regions[0].insts.retain(|own| own.op != Op::Barrier);
        None
    }),
    ("atomics: a sum gives the new value", |b, inst| {
        let old = b.push(of(inst, Op::AtomicAdd)?.clone())[0];
        Some(vec![b.op(Op::Add, &[old, inst.operands[1]])])
    }),
    ("atomics: a compare-exchange has its operands backwards", |_, inst| {
        of(inst, Op::AtomicCompareExchange)?.operands.swap(1, 2);
        None
    }),
    ("atomics: a signed minimum is a maximum", |b, inst| {
        b.scalar(of(inst, Op::AtomicMin)?.result())
            .is_signed()
            .then(|| swap(inst, Op::AtomicMin, Op::AtomicMax))?
    }),
    ("atomics: an or is a load and a store", |b, inst| {
        let old = b.op(Op::Load, &of(inst, Op::AtomicOr)?.operands[..1]);
        let new = b.op(Op::BitOr, &[old, inst.operands[1]]);
        b.store(inst.operands[0], new);
        Some(vec![old])
    }),
    ("atomics: one on a constant is made once for a subgroup", |b, inst| {
        literal(b, of(inst, Op::AtomicXor)?.operands[1])?;
        let (is_first, zero) = (b.op(Op::Elect, &[]), b.number(b.ty(inst.result()), 0));
        inst.operands[1] = b.op(Op::Select, &[is_first, inst.operands[1], zero]);
        None
    }),
    ("subgroups: an exclusive scan is inclusive", |_, inst| rescan(inst, Scan::Exclusive, Scan::Inclusive)),
    ("subgroups: a cluster is the whole subgroup", |_, inst| rescan(inst, Scan::Cluster(4), Scan::Reduce)),
    ("subgroups: a reduction is taken out of its branch", |b, inst| {
        hoist(b, of(inst, Op::If)?, |op| op == Op::SubgroupAdd)
    }),
    ("subgroups: a ballot is taken out of its loop", |b, inst| {
        hoist(b, of(inst, Op::Loop)?, |op| op == Op::Ballot)
    }),
    ("subgroups: a sum of a constant counts every lane", |b, inst| {
        literal(b, of(inst, Op::SubgroupAdd)?.operands[0]).filter(|_| inst.scan() == Scan::Reduce)?;
        let size = b.op(Op::SubgroupSize, &[]);
        let size = b.convert(size, b.scalar(inst.result()));
        b.try_inst(Op::Mul, Imm::None, &[inst.operands[0], size]).ok()
    }),
    ("subgroups: the first lane is lane zero, active or not", |b, inst| {
        let (lane, zero) = (of(inst, Op::Elect).map(|_| b.op(Op::LaneId, &[]))?, b.number(Ty::U32, 0));
        Some(vec![b.op(Op::Eq, &[lane, zero])])
    }),
];

fn of(inst: &mut Inst, op: Op) -> Option<&mut Inst> {
    (inst.op == op).then_some(inst)
}

fn signed<'i>(b: &Builder, inst: &'i mut Inst) -> Option<&'i mut Inst> {
    b.ty(*inst.operands.first()?).scalar().filter(|ty| ty.is_integer() && ty.is_signed()).map(|_| inst)
}

fn float<'i>(b: &Builder, inst: &'i mut Inst) -> Option<&'i mut Inst> {
    b.ty(*inst.operands.first()?).scalar().filter(|ty| ty.is_float()).map(|_| inst)
}

fn literal(b: &Builder, value: Value) -> Option<f64> {
    let bits = b.module.known(value).filter(|bits| bits.iter().all(|&own| own == bits[0]))?;
    Some(number::to_f64(b.ty(value).scalar()?, bits[0]))
}

/// What made a value earlier in this region, if that is an `op`.
fn made(b: &Builder, value: Value, op: Op) -> Option<Inst> {
    b.insts.iter().find(|own| own.op == op && own.result() == value).cloned()
}

fn swap(inst: &mut Inst, from: Op, to: Op) -> Option<Vec<Value>> {
    of(inst, from)?.op = to;
    None
}

fn rescan(inst: &mut Inst, from: Scan, to: Scan) -> Option<Vec<Value>> {
    inst.imm = (inst.imm == Imm::Scan(from)).then_some(Imm::Scan(to))?;
    None
}

fn cases(inst: &mut Inst, edit: impl FnMut(&mut Vec<u64>)) -> Option<Vec<Value>> {
    let Imm::Cases(_, cases) = &mut inst.imm else { return None };
    cases.iter_mut().for_each(edit);
    None
}

fn within(inst: &mut Inst, mut edit: impl FnMut(&mut Inst)) -> Option<Vec<Value>> {
    inst.regions.iter_mut().for_each(|region| region.walk_mut(&mut edit));
    None
}

/// Makes each jump of a kind that leaves a construct with no results leave only that.
fn capture(inst: &mut Inst, op: Op) -> Option<Vec<Value>> {
    let (label, mut inner) = (inst.results.is_empty().then(|| inst.label())?, Vec::new());
    within(inst, |own| inner.extend((!own.regions.is_empty()).then(|| Imm::Label(own.label()))));
    within(inst, |jump| {
        if jump.op == op && !inner.contains(&jump.imm) {
            (jump.op, jump.imm, jump.operands) = (Op::Exit, Imm::Label(label), Vec::new());
        }
    })
}

/// Moves the chosen instructions to before the construct, with the loads and arithmetic that they need.
fn hoist(b: &mut Builder, inst: &mut Inst, is_chosen: fn(Op) -> bool) -> Option<Vec<Value>> {
    let Region { params, insts } = &mut inst.regions[0];
    let (mut staying, mut wanted) = (params.clone(), Vec::new());
    let movable = Vec::from_iter(insts.iter().map(|own| {
        let is_free =
            matches!(own.op, Op::Load | Op::At | Op::Lt | Op::Le | Op::Gt | Op::Ge | Op::Eq | Op::Ne)
                || is_chosen(own.op);
        let is_movable = is_free && own.local_operands().all(|local| !staying.contains(&local));
        staying.extend(own.results.iter().filter(|_| !is_movable));
        is_movable
    }));
    let end = b.insts.len();
    for at in (0..insts.len()).rev().filter(|&at| movable[at]) {
        if is_chosen(insts[at].op) || wanted.contains(&insts[at].result()) {
            wanted.extend(insts[at].operands.clone());
            b.insts.insert(end, insts.remove(at));
        }
    }

    None
}

fn as_unsigned(b: &mut Builder, inst: &mut Inst) -> Option<Vec<Value>> {
    let ty = b.scalar(signed(b, inst)?.result());
    let operands =
        Vec::from_iter(inst.operands.iter().map(|&own| b.convert(own, Scalar::integer(ty.bits(), false))));
    let result = b.try_inst(inst.op, Imm::None, &operands).ok()?[0];
    Some(vec![b.convert(result, ty)])
}

/// `(second (first x y) y)` becomes `x`.
fn undone(b: &Builder, inst: &mut Inst, first: Op, second: Op) -> Option<Vec<Value>> {
    let inner = made(b, of(inst, second)?.operands[0], first)?;
    (inner.operands[1] == inst.operands[1]).then(|| vec![inner.operands[0]])
}
