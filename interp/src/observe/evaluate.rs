//! An expression at a moment, in one lane. It only looks, so nothing that it does is a race or changes the run.

use cranelift_entity::SecondaryMap;
use sxir_grammar::{
    Body, Diagnostic, Effect, Func, Group, Imm, Inst, Local, Module, Op, Region, Scalar, Shape, Ty, Value,
    count, limits,
};

use super::{Moment, Seen};
use crate::outline::{Held, Seat, Spot};
use crate::recipe::Recipe;

#[derive(Clone)]
enum Found {
    Scalars(Seen),
    Pointer(Spot),
}

struct Lane<'a> {
    moment: &'a Moment<'a>,
    lane: usize,
    module: &'a Module,
    body: &'a Body,
    values: SecondaryMap<Local, Option<Found>>,
}

impl Moment<'_> {
    /// The results of `func`, each of whose parameters stands for what has its name here. A pointer stands for what it
    /// points to. `module` is the one that is running, with whatever the function has added to it.
    pub fn evaluate(&self, module: &Module, func: &Func, lane: usize) -> Result<Vec<(Ty, Seen)>, Diagnostic> {
        let mut own = Lane { moment: self, lane, module, body: &func.body, values: SecondaryMap::new() };
        for &param in &func.body.region.params {
            let found =
                self.scope().find(|&(name, ..)| Some(name) == func.body.locals[param].name.as_deref());
            own.values[param] = Some(match found.expect("each parameter is named for a value in scope") {
                (_, ty, Held::Rows(rows)) => Found::Scalars(self.seen(rows, ty, lane)),
                (.., Held::Pointer(spot)) => Found::Pointer(spot.clone()),
            });
        }
        let results =
            own.region(&func.body.region)?.operands.iter().map(|&result| match own.value(result)? {
                Found::Scalars(scalars) => Ok((module.ty(&func.body, result), scalars)),
                Found::Pointer(spot) => Ok((spot.ty, own.load(&spot)?)),
            });
        results.collect::<Result<_, Diagnostic>>().map_err(|error| error.or_at(func.span))
    }
}

impl<'a> Lane<'a> {
    /// Gives the terminator that leaves it.
    fn region(&mut self, region: &'a Region) -> Result<&'a Inst, Diagnostic> {
        for inst in &region.insts {
            let results = match inst.op {
                Op::Exit | Op::Return => return Ok(inst),
                Op::If | Op::Switch => {
                    let decider = self.scalars(&inst.operands)?[0]
                        .ok_or_else(|| Diagnostic::at(inst.span, "this depends on an undefined value"))?;
                    match self.region(&inst.regions[inst.region_taken(decider)])? {
                        exit if exit.exits(inst.label()) => {
                            exit.operands.iter().map(|&own| self.value(own)).collect::<Result<_, _>>()?
                        }
                        other => return Ok(other),
                    }
                }
                _ => self.operation(inst).map_err(|error| error.or_at(inst.span))?,
            };
            inst.results.iter().zip(results).for_each(|(&local, found)| self.values[local] = Some(found));
        }
        unreachable!("a region ends in a terminator")
    }

    fn operation(&self, inst: &Inst) -> Result<Vec<Found>, Diagnostic> {
        let refusal = || {
            Diagnostic::new(format!("the debugger cannot evaluate `{}`", inst.op))
                .note("it has arithmetic, choices, positions in the dispatch, and loads")
                .unsupported()
        };
        let types =
            inst.results.iter().map(|&local| self.module.scalar_count(self.body.locals[local].ty) as usize);
        let scalars: Seen = match inst.op {
            Op::At => return Ok(vec![Found::Pointer(self.follow(&inst.operands)?)]),
            Op::Load => self.load(&self.pointer(inst.operands[0])?)?,
            Op::ArrayLength => vec![Some(self.length(&self.pointer(inst.operands[0])?))],
            op if op.effect() == Effect::Position => {
                let axes = if let Imm::Axis(axis) = inst.imm {
                    axis..axis + 1
                } else {
                    0..types.clone().sum::<usize>() as u8
                };
                let rows = axes.map(|axis| {
                    self.moment.batch.program().outline.positions.get(&(op, axis)).ok_or_else(refusal)
                });
                rows.map(|row| Ok(self.moment.scalar(*row?, Scalar::U32, self.lane)))
                    .collect::<Result<_, Diagnostic>>()?
            }
            op => {
                let recipe = Recipe::of(self.module, self.body, inst)
                    .filter(|_| !matches!(op.group(), Group::Subgroup | Group::Warp))
                    .ok_or_else(refusal)?;
                let inputs = self.scalars(&inst.operands)?;
                // Moving a scalar about leaves the others as they are, so those may be undefined.
                let with =
                    |filler| recipe.evaluate(&Vec::from_iter(inputs.iter().map(|own| own.unwrap_or(filler))));
                let may_go_on = op.group() == Group::Composite || inputs.iter().all(Option::is_some);
                match with(0).zip(with(1)).filter(|_| may_go_on) {
                    Some((one, other)) => {
                        one.into_iter().zip(other).map(|(one, other)| (one == other).then_some(one)).collect()
                    }
                    None => vec![None; recipe.outputs.len()],
                }
            }
        };
        let mut scalars = scalars.into_iter();
        Ok(types.map(|count| Found::Scalars(scalars.by_ref().take(count).collect())).collect())
    }

    fn value(&self, value: Value) -> Result<Found, Diagnostic> {
        Ok(match (value, self.module.current(value)) {
            (_, Some(literal)) => Found::Scalars(match &literal.scalars {
                Some(bits) => bits.iter().copied().map(Some).collect(),
                None => vec![None; self.module.scalar_count(literal.ty) as usize],
            }),
            (Value::Global(id), _) => {
                let unused = || {
                    Diagnostic::new(format!("this kernel does not use `{}`", self.module.globals[id].name))
                };
                Found::Pointer(
                    self.moment.batch.program().outline.globals.get(&id).ok_or_else(unused)?.clone(),
                )
            }
            _ => value
                .local()
                .and_then(|local| self.values[local].clone())
                .expect("a definition comes before its uses"),
        })
    }

    fn scalars(&self, values: &[Value]) -> Result<Seen, Diagnostic> {
        values.iter().try_fold(Vec::new(), |scalars, &value| match self.value(value)? {
            Found::Scalars(own) => Ok([scalars, own].concat()),
            Found::Pointer(_) => unreachable!("a pointer has no scalars"),
        })
    }

    /// With its indices in its offset.
    fn pointer(&self, value: Value) -> Result<Spot, Diagnostic> {
        let Found::Pointer(spot) = self.value(value)? else { unreachable!("the value is a pointer") };
        Ok(self.settled(&spot))
    }

    fn settled(&self, spot: &Spot) -> Spot {
        let each = spot.indices.iter().map(|&(row, ty, stride)| {
            self.moment.scalar(row, ty, self.lane).unwrap_or(0).saturating_mul(stride)
        });
        Spot { offset: each.fold(spot.offset, u64::saturating_add), indices: Vec::new(), ..spot.clone() }
    }

    fn length(&self, spot: &Spot) -> u64 {
        match (self.module.member_count(spot.ty), &spot.seat) {
            (None, Seat::Buffer { bytes, .. }) => {
                (bytes.end - bytes.start).saturating_sub(spot.offset)
                    / self.module.stride(spot.ty, spot.layout)
            }
            (length, _) => length.unwrap_or(0).into(),
        }
    }

    fn follow(&self, operands: &[Value]) -> Result<Spot, Diagnostic> {
        let (module, mut spot) = (self.module, self.pointer(operands[0])?);
        for (&index, bits) in operands[1..].iter().zip(self.scalars(&operands[1..])?) {
            let bits = bits.ok_or_else(|| Diagnostic::new("the index is an undefined value"))?;
            let (index, length) = (module.scalar_of(self.body, index).to_i128(bits), self.length(&spot));
            if !(0..length.into()).contains(&index) && !matches!(spot.seat, Seat::Elsewhere) {
                return Err(Diagnostic::new(format!(
                    "index {index} is out of bounds for {}",
                    count(length, "element")
                )));
            }
            let member = module.member(spot.ty, spot.layout, index as u32);
            spot.offset += if matches!(spot.seat, Seat::Buffer { .. }) {
                member.offset
            } else {
                module.scalars_before(spot.ty, index as u32)
            };
            (spot.ty, spot.layout) = (member.ty, member.layout);
        }
        Ok(spot)
    }

    fn load(&self, spot: &Spot) -> Result<Seen, Diagnostic> {
        let (module, Spot { seat, ty, layout, offset, .. }) = (self.module, self.settled(spot));
        if matches!(seat, Seat::Elsewhere) || matches!(ty, Ty::Handle(_)) {
            return Err(Diagnostic::new(
                "the debugger cannot look through an address or a `pick`, or into an image",
            )
            .note("`show` prints the buffer or the image as it now is")
            .unsupported());
        }
        if module.contains(ty, &|own| module.is_runtime_array(own))
            || module.scalar_count(ty) > limits::VALUE_SCALARS
        {
            return Err(Diagnostic::new("this is too large to be a value").note("`load` a part of it"));
        }
        let (mut seen, mut is_inside) = (Vec::new(), true);
        let held = |memory, ty, byte: u64| {
            let (bits, is_defined) = self.moment.batch.in_memory(memory, ty, byte as usize);
            is_defined.then_some(bits)
        };
        let numbered = module.scalars(ty).into_iter().zip(offset..);
        match seat {
            Seat::Rows(rows) => seen = self.moment.seen(&rows[offset as usize..], ty, self.lane),
            Seat::Slots { memory, slot, spread, base } => {
                let base = self.moment.scalar(base, Scalar::U32, self.lane).unwrap_or(0);
                seen.extend(numbered.map(|(ty, number)| {
                    held(memory, ty, (number * u64::from(spread) + base) * u64::from(slot))
                }));
            }
            Seat::Buffer { memory, bytes } => Shape::of(module, ty, layout, 0).each(|ty, byte| {
                let byte = bytes.start.saturating_add(offset).saturating_add(byte as u64);
                is_inside &= byte.saturating_add(ty.bytes().into()) <= bytes.end;
                seen.extend(is_inside.then(|| held(memory, ty, byte)));
            }),
            Seat::Elsewhere => unreachable!("it has been refused"),
        }
        if is_inside { Ok(seen) } else { Err(Diagnostic::new("this is past the end of its buffer")) }
    }
}
