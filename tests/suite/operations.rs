//! Every operation, for every type that its row of the table admits, on edge values.
//!
//! A kernel applies the operation to one set of operands in each invocation. On a device, integers must
//! come out exactly and floats must never be a mismatch. Since "undecided" would hide a wrong opcode,
//! floats are also run on ordinary numbers, where they must come out close.

use std::fmt::Write;
use std::sync::Arc;

use sxir::check::{Case, Judge};
use sxir::device::Device;
use sxir::grammar::target::{Environment, Feature, Format, Target};
use sxir::grammar::typing::{self, ResultTy, Takes};
use sxir::grammar::{
    Body, Effect, Floats, Group, Imm, Inst, Module, Op, Options, Scalar, Shape, Span, Ty, Value, Word,
    number, print,
};
use sxir::interp::recipe::Recipe;
use sxir::interp::{Bound, Buffer, Isa, Settings};
use sxir::passes::Pipeline;

use crate::harness::{Suite, assemble, module, tests};

const LANES: usize = 64;

pub fn add(suite: &mut Suite) {
    use Group::*;
    tests!(suite; a_constants_formula_means_what_the_interpreter_does, lowered_maths_is_within_an_ulp, maths_without_f64_is_within_a_few_ulp);
    for &op in Op::ALL.iter().filter(|op| {
        matches!(
            op.group(),
            Arithmetic | Comparison | Bits | Conversion | Maths | Geometry | Subgroup | Atomic
        )
    }) {
        if op.info().takes.is_empty() {
            continue;
        }
        suite.test(format!("operations::{op}::cpu"), move || {
            variants(op).iter().for_each(Variant::on_the_interpreter)
        });
        suite.test(format!("operations::{op}::rewritten"), move || {
            variants(op).iter().for_each(Variant::survives_rewriting)
        });
        suite.on_devices(&format!("operations::{op}"), move |device| {
            let ran = variants(op).iter().filter(|variant| variant.on_a_device(&device)).count();
            assert!(ran > 0, "the device could run no variant");
        });
        suite.with(("ptxas", suite.ptxas), format!("operations::{op}::ptxas"), move |()| {
            let all: String = variants(op)
                .iter()
                .enumerate()
                .map(|(index, variant)| variant.definitions(&format!("-{index}")))
                .collect();
            assemble(&module(&format!("(module all {all})")));
        });
    }
}

fn lowered_maths_is_within_an_ulp() {
    let passes = "lower-maths".parse().expect("the pass exists");
    hold_maths(&passes, |_, _| Some(1));
}

/// It gives up where Vulkan's own functions have no bound.
fn maths_without_f64_is_within_a_few_ulp() {
    let mut target = Target::spirv(Environment::default());
    target.features.remove(&Feature::Float64);
    target.lacks.extend(Op::ALL.iter().filter(|op| op.is_transcendental()));
    hold_maths(&Pipeline::lowering(&target), |op, inputs| match (op, inputs) {
        (Op::Sin | Op::Cos | Op::Tan, [x]) if x.is_finite() && x.abs() > 8192.0 => None,
        (Op::Pow, [x, y]) => Some(5 + (2.0 * (y * x.abs().log2()).abs().min(200.0)) as u64),
        _ => Some(5),
    });
}

/// Half the inputs are any bits at all, and half are near 1, where most of the functions bend.
fn hold_maths(passes: &Pipeline, most_ulps: fn(Op, &[f32]) -> Option<u64>) {
    for &op in Op::ALL.iter().filter(|op| op.is_transcendental()) {
        let operands = vec![Ty::F32; op.info().takes.len()];
        let variant = Variant { op, imm: Imm::None, operands, results: vec![Ty::F32], options: "" };
        let mut random = fastrand::Rng::with_seed(op as u64);
        let mut bits = |is_near_1| {
            if is_near_1 { (random.u64(..) & 0x83ff_ffff) + 0x3e00_0000 } else { random.u32(..).into() }
        };
        let mut inputs = variant.inputs(true);
        inputs.extend(
            (0..1 << 16).map(|index| variant.operands.iter().map(|_| bits(index % 2 == 0)).collect()),
        );
        let [exact, lowered] =
            [&Pipeline::default(), passes].map(|passes| variant.after(passes, &inputs).concat());
        for ((inputs, (ty, exact)), (_, lowered)) in inputs.iter().zip(exact).zip(lowered) {
            let floats = Vec::from_iter(inputs.iter().map(|&bits| f32::from_bits(bits as u32)));
            assert!(
                ty.same(exact, lowered)
                    || most_ulps(op, &floats).is_none_or(|most| exact.abs_diff(lowered) <= most),
                "`{op}` of {floats:?} is {lowered:x}, not {exact:x}"
            );
        }
    }
}

/// An operation with its types and options.
struct Variant {
    op: Op,
    imm: Imm,
    /// For an atomic, the first is what its memory holds.
    operands: Vec<Ty>,
    results: Vec<Ty>,
    options: &'static str,
}

fn variants(op: Op) -> Vec<Variant> {
    use Scalar::*;
    let scalars = Scalar::ALL.iter().map(|&scalar| Ty::from(scalar));
    let vectors = [
        (3, Bool),
        (2, U8),
        (4, I8),
        (2, I16),
        (3, I32),
        (2, U32),
        (4, U32),
        (3, F16),
        (2, F16),
        (2, F32),
        (3, F32),
        (4, F32),
        (3, F64),
    ];
    let matrices = [(2, 2, F32), (3, 3, F32), (4, 4, F32), (2, 3, F32), (2, 2, F16), (3, 3, F64)]
        .map(|(columns, rows, float)| Ty::Matrix(columns, rows, float));
    let types: Vec<Ty> =
        scalars.chain(vectors.map(|(length, scalar)| Ty::Vector(length, scalar))).chain(matrices).collect();
    let imms: Vec<Imm> = if op.info().options == Options::Type {
        types.iter().map(|&ty| Imm::Type(ty)).collect()
    } else {
        vec![op.default_imm()]
    };
    let options: &[&str] = match op.info().options {
        Options::Scan if op == Op::BallotCount => &["", ":scan inclusive", ":scan exclusive"],
        Options::Scan => &["", ":scan inclusive", ":scan exclusive", ":cluster 4"],
        Options::None if op.takes_freedom() => &["", ":floats fast"],
        _ => &[""],
    };
    let mut found: Vec<Variant> = Vec::new();
    for (&anchor, imm) in types.iter().flat_map(|anchor| imms.iter().map(move |imm| (anchor, imm))) {
        // Conversions of vectors are tried for a few, as there would otherwise be hundreds.
        if op == Op::Convert
            && !matches!(anchor, Ty::Scalar(_) | Ty::Vector(3, Bool | F32) | Ty::Vector(2, U8))
        {
            continue;
        }
        for &other in &types {
            let operand = |&(_, takes): &(_, Takes)| match takes {
                Takes::Factor => other,
                Takes::Condition if other == Ty::BOOL => other,
                Takes::Condition => anchor.with_scalar(Bool),
                Takes::Counts if other == Ty::BOOL => anchor.with_scalar(U32),
                _ => takes.hint(&Module::default(), Some(anchor)).unwrap_or(anchor),
            };
            let operands: Vec<Ty> = op.info().takes.iter().map(operand).collect();
            let Some(results) = results_of(op, imm, &operands) else { continue };
            if !found.iter().any(|known| known.operands == operands && known.imm == *imm) {
                let has_floats = operands.iter().chain(&results).any(|ty| ty.is_float());
                let apply = options.iter().filter(|&&options| {
                    options != ":floats fast"
                        || has_floats && anchor.scalar() != Some(F16) && anchor.scalar() != Some(F64)
                });
                found.extend(apply.map(|options| Variant {
                    op,
                    imm: imm.clone(),
                    operands: operands.clone(),
                    results: results.clone(),
                    options,
                }));
            }
        }
    }
    assert!(!found.is_empty(), "no types suit `{op}`");
    found
}

fn results_of(op: Op, imm: &Imm, operands: &[Ty]) -> Option<Vec<Ty>> {
    let (mut module, mut body, mut operands) = (Module::default(), Body::default(), operands.to_vec());
    if op.effect() == Effect::Atomic {
        operands[0] =
            module.pointer_ty(sxir::grammar::Pointer::new(sxir::grammar::Space::Buffer, operands[0]));
    }
    let values: Vec<Value> = operands.iter().map(|&ty| body.local(ty).into()).collect();
    let results = typing::check(&module, &body, op, imm, &values).ok()?;
    results.into_iter().map(|result| if let ResultTy::Value(ty) = result { Some(ty) } else { None }).collect()
}

fn edges(ty: Scalar) -> Vec<u64> {
    if ty.is_float() {
        let numbers = [
            0.0,
            0.1,
            0.5,
            0.49999997,
            1.0,
            1.5,
            2.0,
            2.5,
            3.0,
            std::f64::consts::PI,
            88.0,
            127.5,
            255.0,
            1e-5,
            65504.0,
            65520.0,
            1e10,
            2147483648.0,
        ];
        let least_normal = 1 << ty.fraction_bits();
        let magnitudes = numbers.map(|number| number::from_f64(ty, number)).into_iter().chain([
            1,
            least_normal - 1,
            least_normal,
            ty.infinity() - 1,
            ty.infinity(),
        ]);
        return magnitudes
            .flat_map(|bits| [bits, bits | ty.sign_bit()])
            .chain([number::quiet_nan(ty)])
            .collect();
    }
    let (top, width) = (ty.sign_bit(), u64::from(ty.bits()));
    let small = [
        0,
        1,
        2,
        3,
        7,
        8,
        15,
        16,
        24,
        31,
        100,
        127,
        150,
        1100,
        width - 1,
        width,
        top,
        top - 1,
        top + 1,
        0x5555_5555_5555_5555,
        0x0123_4567_89ab_cdef,
        (1 << 24) + 1,
    ];
    let mut edges: Vec<u64> = small
        .into_iter()
        .flat_map(|bits: u64| [bits, bits.wrapping_neg()])
        .map(|bits| bits & ty.mask())
        .collect();
    edges.sort();
    edges.dedup();
    edges
}

/// A bool is kept in a buffer as a u32.
fn stored(ty: Ty) -> Ty {
    if ty.scalar() == Some(Scalar::Bool) { ty.with_scalar(Scalar::U32) } else { ty }
}

impl Variant {
    fn name(&self) -> String {
        let text = |types: &[Ty]| {
            Vec::from_iter(types.iter().map(|&ty| print::type_text(&Module::default(), ty))).join(" ")
        };
        format!("({} {} {}) -> {}", self.op, text(&self.operands), self.options, text(&self.results))
    }

    fn floats(&self) -> Floats {
        if self.options == ":floats fast" { Floats::Fast } else { Floats::Strict }
    }

    /// A buffer for each operand and each result, and the kernel. `suffix` ends their names.
    fn definitions(&self, suffix: &str) -> String {
        let text = |ty| print::type_text(&Module::default(), ty);
        let (mut buffers, mut call, mut stores) = (String::new(), self.op.to_string(), String::new());
        for (index, &ty) in self.operands.iter().chain(&self.results).enumerate() {
            let _ = write!(buffers, "(buffer b{index}{suffix} (array {}) :layout scalar)", text(stored(ty)));
            let is_bool = stored(ty) != ty;
            if let (Imm::Type(to), 0) = (&self.imm, index) {
                let _ = write!(call, " {}", text(*to));
            }
            let _ = match (index.checked_sub(self.operands.len()), self.op, index) {
                (Some(result), ..) if is_bool => write!(stores, "(store b{index}{suffix} i (u32 r{result}))"),
                (Some(result), ..) => write!(stores, "(store b{index}{suffix} i r{result})"),
                (_, op, 0) if op.effect() == Effect::Atomic => write!(call, " b0{suffix} i"),
                // A lane that is named must exist, and some operands must be the same in the whole subgroup.
                (_, Op::Broadcast, 1) => write!(call, " (- (subgroup-size) 1)"),
                (_, Op::Rotate | Op::QuadBroadcast | Op::QuadSwap, 1) => write!(call, " 3"),
                (_, Op::Rotate, 2) => write!(call, " 4"),
                (_, Op::InverseBallot, 0) => write!(call, " (load b0{suffix} (workgroup-id :x))"),
                (_, Op::BallotLowest | Op::BallotHighest, 0) => {
                    write!(call, " (bit-or (load b0{suffix} i) 4)")
                }
                (_, Op::Shuffle | Op::ShuffleXor | Op::BallotBit, 1) => {
                    write!(call, " (rem (load b1{suffix} i) (subgroup-size))")
                }
                (_, Op::ShuffleUp, 1) => write!(call, " (min (lane-id) 1)"),
                (_, Op::ShuffleDown, 1) => write!(call, " (min (- (subgroup-size) (lane-id) 1) 1)"),
                _ if is_bool => write!(call, " (bool (load b{index}{suffix} i))"),
                _ => write!(call, " (load b{index}{suffix} i)"),
            };
        }
        let names: String = (0..self.results.len()).map(|result| format!("r{result} ")).collect();
        format!(
            "{buffers} (kernel main{suffix} :workgroup {LANES} (let i (global-id :x)) (let ({names}) ({call} {})) {stores})",
            self.options
        )
    }

    fn recipe(&self) -> Option<Recipe> {
        let mut body = Body::default();
        let operands = self.operands.iter().map(|&ty| body.local(ty).into()).collect();
        let results = self.results.iter().map(|&ty| body.local(ty)).collect();
        let inst = Inst { results, ..Inst::new(self.op, self.imm.clone(), operands, Span::default()) };
        Recipe::of(&Module::default(), &body, &inst).filter(|_| self.op.group() != Group::Subgroup)
    }

    /// The scalars of the operands for each invocation: edges, or else ordinary numbers. None is undefined.
    fn inputs(&self, are_edges: bool) -> Vec<Vec<u64>> {
        let types: Vec<Scalar> = self.operands.iter().flat_map(|&ty| Module::default().scalars(ty)).collect();
        let choices: Vec<Vec<u64>> = types.iter().map(|&ty| edges(ty)).collect();
        let mut random = fastrand::Rng::with_seed(self.op as u64);
        let mut inputs: Vec<Vec<u64>> = match &choices[..] {
            [only] if are_edges => only.iter().map(|&a| vec![a]).collect(),
            [first, second] if are_edges => {
                first.iter().flat_map(|&a| second.iter().map(move |&b| vec![a, b])).collect()
            }
            _ if are_edges => (0..2048)
                .map(|_| choices.iter().map(|edges| edges[random.usize(..edges.len())]).collect())
                .collect(),
            _ => (0..LANES)
                .map(|_| {
                    types
                        .iter()
                        .enumerate()
                        .map(|(position, &ty)| self.ordinary(ty, position, &mut random))
                        .collect()
                })
                .collect(),
        };
        if let Some(recipe) = self.recipe() {
            // With several components, few picks have all of them defined. The same in each is likelier to.
            let each = Module::default().scalar_count(self.operands[0]) as usize;
            let repeated = inputs
                .iter()
                .filter(|_| are_edges && each > 1)
                .map(|picks| (0..picks.len()).map(|at| picks[at / each * each]).collect());
            inputs.extend(Vec::from_iter(repeated.take(256)));
            inputs.retain(|inputs| recipe.evaluate(inputs).is_some());
        }
        assert!(!inputs.is_empty(), "{} has no defined inputs", self.name());
        inputs.iter().cycle().take(inputs.len().next_multiple_of(LANES)).cloned().collect()
    }

    /// A number well inside the operation's domain, and away from its steps.
    fn ordinary(&self, ty: Scalar, position: usize, random: &mut fastrand::Rng) -> u64 {
        let components = Module::default().scalar_count(self.operands[0]) as usize;
        let offset = match (self.op, self.operands[0]) {
            (Op::Acosh, _) => 1.5,
            (Op::Round, _) => 0.03125,
            (Op::Smoothstep, _) if position / components == 1 => 1.0,
            (Op::Rem | Op::Mod, _) if position < components => return number::from_f64(ty, -1.03125),
            (Op::Inverse | Op::Determinant, Ty::Matrix(size, ..))
                if position.is_multiple_of(usize::from(size) + 1) =>
            {
                3.0
            }
            _ => 0.0,
        };
        if ty.is_float() {
            number::from_f64(ty, offset + f64::from(random.u8(5..=15)) / 16.0)
        } else {
            random.u64(0..4) & ty.mask()
        }
    }

    fn case(&self, inputs: &[Vec<u64>]) -> (Case, Vec<Buffer>) {
        let module = module(&format!("(module variant {})", self.definitions("")));
        let mut first = 0;
        let buffers =
            module.globals.keys().zip(self.operands.iter().chain(&self.results)).map(|(global, &ty)| {
                let (each, pointer) = (module.scalar_count(ty) as usize, module.global_pointer(global));
                let shape = Shape::of(&module, pointer.pointee, pointer.layout, inputs.len() as u64);
                let mut buffer = Buffer::zeroed(shape.size() as usize).expect("the buffer is small");
                let mut scalars = inputs.iter().flat_map(|scalars| scalars.iter().skip(first).take(each));
                shape.each(|ty, offset| buffer.set(ty, offset, scalars.next().copied().unwrap_or(0)));
                first += each;
                buffer
            });
        let buffers = buffers.collect();
        let kernel = module.kernels().next().expect("there is a kernel");
        let bindings =
            module.globals.keys().zip(0..).map(|(global, buffer)| Bound::whole(global, buffer)).collect();
        let groups = [(inputs.len() / LANES) as u32, 1, 1];
        (
            Case {
                groups,
                bindings,
                ..Case::new(Arc::new(module), kernel, Settings::default(), Span::default())
            },
            buffers,
        )
    }

    /// For each invocation, the scalars of its results; or for an atomic, of its memory and its result.
    fn outputs(&self, case: &Case, buffers: &[Buffer]) -> Vec<Vec<(Scalar, u64)>> {
        let mut outputs = vec![Vec::new(); case.groups[0] as usize * LANES];
        for (global, index) in case.module.globals.keys().zip(0..).filter(|&(_, index)| {
            index >= self.operands.len() || index == 0 && self.op.effect() == Effect::Atomic
        }) {
            let shape = Shape::of_buffer(&case.module, global, buffers[index].bytes().len() as u64);
            let (each, mut ordinals) = (shape.scalar_count() as usize / outputs.len(), 0..);
            shape.each(|ty, offset| {
                outputs[ordinals.next().unwrap_or(0) / each].push((ty, buffers[index].get(ty, offset)))
            });
        }
        outputs
    }

    fn after(&self, passes: &Pipeline, inputs: &[Vec<u64>]) -> Vec<Vec<(Scalar, u64)>> {
        let (case, mut buffers) = self.case(inputs);
        let ran = case.after(passes, &buffers).and_then(|(changed, _)| changed.dispatch().run(&mut buffers));
        ran.unwrap_or_else(|error| panic!("{} after {passes}: {}", self.name(), error.message));
        self.outputs(&case, &buffers)
    }

    /// Hardening changes no defined result, and nor does lowering for a target with nothing narrow.
    fn survives_rewriting(&self) {
        let mut target = Target::spirv(Environment::default());
        target
            .features
            .retain(|feature| ![Feature::Int8, Feature::Int16, Feature::Buffer16].contains(feature));
        let is_narrow = self
            .operands
            .iter()
            .chain(&self.results)
            .filter_map(|ty| ty.scalar())
            .any(|ty| matches!(ty.bits(), 8 | 16));
        let hardening = "harden".parse().expect("the pipeline exists");
        let inputs = self.inputs(true);
        let wanted = self.after(&Pipeline::default(), &inputs);
        for passes in [hardening].into_iter().chain(is_narrow.then(|| Pipeline::lowering(&target))) {
            for ((inputs, wanted), found) in inputs.iter().zip(&wanted).zip(self.after(&passes, &inputs)) {
                let is_alike =
                    wanted.iter().zip(&found).all(|(&(ty, wanted), &(_, found))| ty.same(wanted, found));
                assert!(
                    is_alike,
                    "{} of {inputs:x?} is {found:x?} after {passes}, not {wanted:x?}",
                    self.name()
                );
            }
        }
        self.is_defined_once_hardened();
    }

    /// On every combination of edges, those that are undefined included.
    fn is_defined_once_hardened(&self) {
        if self.recipe().is_none() {
            return;
        }
        let choices =
            Vec::from_iter(self.operands.iter().flat_map(|&ty| Module::default().scalars(ty)).map(edges));
        let mut random = fastrand::Rng::with_seed(1);
        let inputs =
            (0..16 * LANES).map(|_| choices.iter().map(|edges| edges[random.usize(..edges.len())]).collect());
        self.after(&"harden".parse().expect("the pipeline exists"), &Vec::from_iter(inputs));
    }

    /// The engine's loops on each instruction set, the folder, and plain Rust all agree.
    fn on_the_interpreter(&self) {
        let inputs = self.inputs(true);
        let (case, buffers) = self.case(&inputs);
        let (recipe, mut first) = (self.recipe(), None);
        for isa in Isa::available() {
            let mut buffers = buffers.clone();
            Case { settings: Settings { isa, ..case.settings }, ..case.clone() }
                .dispatch()
                .run(&mut buffers)
                .unwrap_or_else(|fault| panic!("{}: {}", self.name(), fault.message));
            let outputs = self.outputs(&case, &buffers);
            for ((inputs, found), on_first_isa) in
                inputs.iter().zip(&outputs).zip(first.get_or_insert(outputs.clone()))
            {
                let opinions = [
                    Some(on_first_isa.iter().map(|&(_, bits)| bits).collect()),
                    recipe.as_ref().and_then(|recipe| recipe.evaluate(inputs)),
                    self.plainly(inputs),
                ];
                for wanted in opinions.into_iter().flatten() {
                    assert!(
                        found.iter().zip(&wanted).all(|(&(ty, found), &wanted)| ty.same(found, wanted)),
                        "{} of {inputs:x?} is {found:x?}, not {wanted:x?}",
                        self.name()
                    );
                }
            }
        }
    }

    /// What Rust makes of the scalar operations whose recipes are not plain to see.
    fn plainly(&self, inputs: &[u64]) -> Option<Vec<u64>> {
        let Ty::Scalar(ty) = self.operands[0] else { return None };
        let (bits, width) = (inputs[0], ty.bits());
        if ty.is_float() {
            let (x, float) = (number::to_f64(ty, bits), |number| number::from_f64(ty, number));
            return match self.op {
                Op::Round => Some(vec![float(x.round())]),
                Op::Modf if x.is_finite() => Some(vec![float(x.fract().copysign(x)), float(x.trunc())]),
                Op::Ldexp if ty != Scalar::F64 => {
                    Some(vec![float(x * 2f64.powi((inputs[1] as i32).clamp(-500, 500)))])
                }
                Op::Frexp if x.is_normal() => {
                    let exponent = ((x.to_bits() >> 52) & 0x7ff) as i32 - 1022;
                    Some(vec![float(x / 2.0 / 2f64.powi(exponent - 1)), (exponent as u32).into()])
                }
                _ => None,
            };
        }
        let [a, b] = [0, 1].map(|index| inputs.get(index).map_or(0, |&bits| ty.to_i128(bits)));
        let field = |count: u64| (1i128 << count) - 1;
        let number = match self.op {
            Op::Div => a / b,
            Op::Rem => a % b,
            Op::Mod => (a % b + b) % b,
            Op::Sign => a.signum(),
            Op::AddSaturating => (a + b).clamp(ty.range().0, ty.range().1),
            Op::MulHigh => a.wrapping_mul(b) >> width,
            Op::Shl => a << inputs[1],
            Op::Shr => a >> inputs[1],
            Op::BitCount => bits.count_ones().into(),
            Op::BitReverse => (bits.reverse_bits() >> (64 - width)).into(),
            Op::FindLsb => {
                if a == 0 {
                    -1
                } else {
                    bits.trailing_zeros().into()
                }
            }
            Op::FindMsb => a.max(!a).checked_ilog2().map_or(-1, i128::from),
            Op::BitExtract => {
                let taken = a >> inputs[1] & field(inputs[2]);
                if ty.is_signed() && taken > field(inputs[2]) / 2 {
                    taken - field(inputs[2]) - 1
                } else {
                    taken
                }
            }
            Op::BitInsert => a & !(field(inputs[3]) << inputs[2]) | (b & field(inputs[3])) << inputs[2],
            _ => return None,
        };
        Some(vec![number as u64 & ty.mask()])
    }

    /// False if the device says that it lacks something which this needs.
    fn on_a_device(&self, device: &Arc<dyn Device>) -> bool {
        let (info, has_floats) =
            (device.info(), self.operands.iter().chain(&self.results).any(|ty| ty.is_float()));
        for are_edges in [true, false]
            .into_iter()
            .filter(|&are_edges| if are_edges { self.floats() == Floats::Strict } else { has_floats })
        {
            let mut inputs = self.inputs(are_edges);
            if info.model.starts_with("llvmpipe") {
                inputs
                    .iter_mut()
                    .flatten()
                    .filter(|bits| self.trips_lavapipe(**bits))
                    .for_each(|bits| *bits = 0);
            }
            let (mut case, buffers) = self.case(&inputs);
            case.settings.subgroup_size = info.subgroup_size;
            let (mut ours, mut theirs) = (buffers.clone(), buffers.clone());
            case.dispatch().run(&mut ours).expect("the inputs are defined");
            match device.run(&case.dispatch(), &mut theirs) {
                Err(error) if error.message.ends_with("which the target lacks") => return false,
                ran => ran.unwrap_or_else(|error| panic!("{}: {error:?}", self.name())),
            }
            let pairs = self.outputs(&case, &ours).into_iter().zip(self.outputs(&case, &theirs)).zip(&inputs);
            let mut pairs = pairs.flat_map(|((ours, theirs), inputs)| {
                ours.into_iter().zip(theirs).map(move |((ty, ours), (_, theirs))| (ty, ours, theirs, inputs))
            });
            // PTX is exact but for the last bit of a transcendental, the bits of a NaN, and its float atomics.
            let is_exact = !has_floats
                || info.target.format == Format::Ptx
                    && !matches!(self.op, Op::Bitcast | Op::PackHalf2x16 | Op::AtomicAdd);
            let Some((ty, ours, theirs, inputs)) =
                pairs.find(|&(ty, ours, theirs, _)| match (is_exact, are_edges) {
                    _ if ty.same(ours, theirs) => false,
                    (true, _) => !self.op.is_transcendental() || ours.abs_diff(theirs) > 1,
                    (false, true) => true,
                    (false, false) => !self.is_close(ty, ours, theirs),
                })
            else {
                continue;
            };
            assert!(
                !is_exact && are_edges,
                "{} of {inputs:x?} is {}, not {}",
                self.name(),
                number::format(ty, theirs),
                number::format(ty, ours)
            );
            let mut judge = Judge::new(&case, &buffers);
            let verdict = judge.device(&**device, &Pipeline::default()).remove(0);
            assert!(
                verdict.mismatch == 0 && verdict.unjudged.is_empty(),
                "{}: {:#?}",
                self.name(),
                judge.diagnostics.last()
            );
        }
        true
    }

    /// The miscompiles in `tests/drivers`, which `verdicts` asserts as they stand.
    fn trips_lavapipe(&self, bits: u64) -> bool {
        let x = f64::from_bits(bits).abs();
        self.operands[0].scalar() == Some(Scalar::F64)
            && match self.op {
                Op::RoundEven => x.fract() == 0.5,
                Op::Convert => self.results[0].scalar() == Some(Scalar::F16) && x > f32::MAX.into(),
                _ => false,
            }
    }

    fn is_close(&self, ty: Scalar, ours: u64, theirs: u64) -> bool {
        if !ty.is_float() {
            // A packed field may be rounded either way.
            let near = |shift: u64| (ours >> shift & 0xff).abs_diff(theirs >> shift & 0xff) <= 1;
            return self.op.word().starts_with("pack") && [0, 8, 16, 24].into_iter().all(near);
        }
        let (ours, theirs) = (number::to_f64(ty, ours), number::to_f64(ty, theirs));
        (ours - theirs).abs() <= ours.abs().max(1.0) * if ty == Scalar::F16 { 2e-2 } else { 1e-3 }
    }
}

/// The grammar works formulas out for itself, since it cannot use the interpreter.
fn a_constants_formula_means_what_the_interpreter_does() {
    for &op in
        Op::ALL.iter().filter(|op| op.suits_formula() && ![Op::Not, Op::Select, Op::Convert].contains(op))
    {
        for (ty, a, b) in [
            ("i32", "-7", "3"),
            ("i32", "2147483647", "2"),
            ("u32", "4294967295", "31"),
            ("i8", "-128", "7"),
            ("u64", "5", "5"),
        ] {
            let formula =
                if op.info().takes.len() == 1 { format!("({op} a)") } else { format!("({op} a b)") };
            let result = if op.group() == Group::Comparison { "bool" } else { ty };
            let constants = format!(
                "(spec-constant a {ty} {a}) (spec-constant b {ty} {b}) (constant c {result} {formula})"
            );
            crate::harness::hold(&format!("{constants} (expect (= c {formula}) true)"), Default::default());
        }
    }
}
