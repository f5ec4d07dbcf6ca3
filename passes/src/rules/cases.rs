//! The values that a rule is tested on. They are the same on every run.

use fastrand::Rng;
use sxir_grammar::{Scalar, number};
use sxir_interp::recipe::Column;

use super::{Rule, Term};

/// Cases that are worked out together.
const BATCH: u64 = 2048;
/// The most bits, over all the variables, that are tried in every combination.
const MAX_EXHAUSTIVE_BITS: u32 = 16;
/// The same, where no variable has more than 8 bits.
const MAX_EXHAUSTIVE_BYTE_BITS: u32 = 24;
/// The same, where some variable is a vector or a matrix.
const MAX_EXHAUSTIVE_COMPOSITE_BITS: u32 = 12;
/// Batches of edge and random values: for scalars, and for vectors and matrices.
const SAMPLED: [u64; 2] = [16, 1];

/// A slot of the pattern that is not a literal.
pub(super) struct Variable {
    pub slot: usize,
    pub scalar: Scalar,
    /// How many scalars it has.
    pub count: usize,
}

/// Cases that are evaluated together.
pub(super) struct Batch {
    /// A column for each scalar of each variable.
    pub columns: Vec<Column>,
    pub length: usize,
}

impl Batch {
    /// Each case lists the bits of its `inputs` scalars.
    pub fn of_cases(inputs: usize, cases: &[Vec<u64>]) -> Self {
        let column = |input: usize| Column {
            bits: cases.iter().map(|case| case[input]).collect(),
            undefined: Vec::new(),
        };
        Self { columns: (0..inputs).map(column).collect(), length: cases.len() }
    }
}

/// One scalar of a variable.
struct Input {
    ty: Scalar,
    slot: usize,
    edges: Vec<u64>,
}

pub(super) struct Cases<'a> {
    rule: &'a Rule,
    inputs: Vec<Input>,
    sampled: u64,
    /// How many combinations there are, if all are tried.
    exhaustive: Option<u64>,
}

impl<'a> Cases<'a> {
    pub fn new(rule: &'a Rule, variables: &[Variable]) -> Self {
        let are_bytes = variables.iter().all(|variable| variable.scalar.bits() <= 8);
        Self::with_limit(
            rule,
            variables,
            if are_bytes { MAX_EXHAUSTIVE_BYTE_BITS } else { MAX_EXHAUSTIVE_BITS },
        )
    }

    /// Every value is tried if the variables have at most `max_bits` bits in all.
    pub fn with_limit(rule: &'a Rule, variables: &[Variable], max_bits: u32) -> Self {
        let mut inputs = Vec::new();
        for &Variable { slot, scalar, count } in variables {
            inputs.extend((0..count).map(|_| Input { ty: scalar, slot, edges: edges(rule, scalar) }));
        }
        let bits: u32 = inputs.iter().map(|input| input.ty.bits()).sum();
        let is_scalar = inputs.len() == variables.len();
        let max_bits = if is_scalar { max_bits } else { MAX_EXHAUSTIVE_COMPOSITE_BITS };
        // A fast rule need not hold for NaN, infinity or denormals.
        let has_fast_floats = rule.is_fast && inputs.iter().any(|input| input.ty.is_float());
        let exhaustive = (bits <= max_bits && !has_fast_floats).then(|| 1 << bits);
        let sampled = SAMPLED[usize::from(!is_scalar || exhaustive.is_some())];
        Self { rule, inputs, sampled, exhaustive }
    }

    pub fn is_exhaustive(&self) -> bool {
        self.exhaustive.is_some()
    }

    /// The sampled cases, and then every case if there are few enough.
    pub fn batches(&self) -> impl Iterator<Item = Batch> {
        let total = self.exhaustive.unwrap_or(0);
        let sampled = (0..self.sampled).map(|batch| self.sample(batch));
        let firsts = (0..total).step_by(BATCH as usize);
        sampled.chain(firsts.map(move |first| self.enumerate(first..total.min(first + BATCH))))
    }

    /// The cases with these numbers. A number's bits are those of all the inputs, side by side.
    fn enumerate(&self, numbers: std::ops::Range<u64>) -> Batch {
        let mut columns = Vec::new();
        let mut shift = 0;
        for input in &self.inputs {
            let bits = numbers.clone().map(|number| number >> shift & input.ty.mask());
            columns.push(Column { bits: bits.collect(), undefined: Vec::new() });
            shift += input.ty.bits();
        }
        Batch { columns, length: numbers.count() }
    }

    /// The first cases are every combination of the first few edges, so that a counterexample is a simple one.
    fn sample(&self, batch: u64) -> Batch {
        let (mut rng, count) = (Rng::with_seed(batch), BATCH as usize);
        let mut columns =
            vec![Column { bits: vec![0; count], undefined: vec![false; count] }; self.inputs.len()];
        let simplest = ((count / 2) as f64).powf(1.0 / self.inputs.len().max(1) as f64) as usize;
        for case in 0..count {
            let mut combination = Some(case).filter(|_| batch == 0 && case < count / 2 && simplest > 1);
            let is_splat = rng.bool();
            let undefined =
                (combination.is_none() && rng.u8(..8) == 0).then(|| rng.usize(..self.rule.slots.len()));
            for (index, input) in self.inputs.iter().enumerate() {
                let earlier = rng.usize(..=index);
                columns[index].bits[case] = match &mut combination {
                    Some(rest) => {
                        input.edges[std::mem::replace(rest, *rest / simplest) % simplest % input.edges.len()]
                    }
                    None if is_splat && index > 0 && self.inputs[index - 1].slot == input.slot => {
                        columns[index - 1].bits[case]
                    }
                    None if earlier < index && self.inputs[earlier].ty == input.ty && rng.u8(..4) == 0 => {
                        columns[earlier].bits[case]
                    }
                    None => self.value(input, &mut rng),
                };
                columns[index].undefined[case] =
                    undefined == Some(input.slot) && !self.rule.slots[input.slot].is_constant;
            }
        }
        Batch { columns, length: count }
    }

    fn value(&self, Input { ty, edges, .. }: &Input, rng: &mut Rng) -> u64 {
        match rng.u8(..8) {
            0..=3 => edges[rng.usize(..edges.len())],
            // Far from 1 too, but not so far that a few products leave the range.
            7 if ty.is_float() && self.rule.is_fast => {
                let reach = if *ty == Scalar::F16 { 1 } else { 10 };
                number::from_f64(*ty, (rng.f64() * 16.0 - 8.0) * 2f64.powi(rng.i32(-reach..=reach)))
            }
            _ if ty.is_float() && self.rule.is_fast => number::from_f64(*ty, rng.f64() * 16.0 - 8.0),
            4 if ty.is_float() => number::from_f64(*ty, rng.f64() * 16.0 - 8.0),
            5 if ty.is_float() => number::from_f64(*ty, 2f64.powi(rng.i32(-64..64))),
            4 => rng.u64(..66) & ty.mask(),
            5 => (rng.u64(..) & ty.mask()) >> rng.u32(..ty.bits()),
            _ => rng.u64(..) & ty.mask(),
        }
    }
}

/// Values where things go wrong, the plainest first, and those beside the rule's own literals.
fn edges(rule: &Rule, ty: Scalar) -> Vec<u64> {
    let mut edges = Vec::new();
    if ty.is_float() {
        let plain = [0.0, 1.0, 2.0, 0.5, 3.0, 0.1].map(|number| number::from_f64(ty, number));
        let least_normal = 1 << ty.fraction_bits();
        let whole = number::from_f64(ty, 2f64.powi(ty.fraction_bits() as i32 + 1));
        let extreme = [
            ty.infinity(),
            number::quiet_nan(ty),
            ty.infinity() - 1,
            1,
            least_normal,
            least_normal - 1,
            plain[1] + 1,
            plain[1] - 1,
            whole,
        ];
        let magnitudes = plain[..2].iter().chain(extreme.iter().filter(|_| !rule.is_fast)).chain(&plain[2..]);
        edges.extend(magnitudes.flat_map(|&bits| [bits, bits | ty.sign_bit()]));
        // Just past a tie of each narrower type, which shows rounding twice.
        let ties = [11, 24].into_iter().filter(|&bits| bits < ty.fraction_bits());
        edges.extend(ties.map(|bits| plain[1] + (1 << (ty.fraction_bits() - bits)) + 1));
    } else {
        edges.extend([0, 1, u64::MAX, 2, ty.sign_bit(), ty.sign_bit() - 1, 3, u64::MAX - 1]);
        edges.extend(
            (2..ty.bits()).flat_map(|bit| [1 << bit, (1 << bit) - 1, (1 << bit) + 1, u64::MAX << bit]),
        );
        edges.extend([24, 53].map(|bits| (ty.sign_bit() >> 1) + (ty.sign_bit() >> 1 >> bits) + 1));
    }
    let mut terms = Vec::from_iter(rule.conditions.iter().chain([&rule.replacement]));
    let mut numbers = Vec::from_iter(rule.slots.iter().filter_map(|slot| slot.number.as_ref()));
    while let Some(term) = terms.pop() {
        match term {
            Term::Number(number) => numbers.push(number),
            Term::Apply(.., inner) => terms.extend(inner),
            Term::Slot(_) | Term::Width(_) => {}
        }
    }
    let mut own = Vec::from_iter(numbers.into_iter().filter_map(|number| number.bits(ty.into())));
    // Where a variable is combined with one literal and compared with another, these are what make them equal.
    let pairs =
        Vec::from_iter(own.iter().flat_map(|&a| own.iter().map(move |&b| (a, b))).filter(|(a, b)| a != b));
    own.extend(pairs.into_iter().flat_map(|(a, b)| match ty.is_float() {
        true => {
            let [a, b] = [a, b].map(|bits| number::to_f64(ty, bits));
            [a + b, a - b, a * b, a / b].map(|number| number::from_f64(ty, number)).to_vec()
        }
        false => vec![
            a ^ b,
            a.wrapping_add(b),
            a.wrapping_sub(b),
            a.wrapping_mul(b),
            a / b.max(1),
            a >> (b % 64),
            a << (b % 64),
        ],
    }));
    let beyond = own
        .iter()
        .filter(|_| ty.is_float())
        .flat_map(|&bits| [0.5, 2.0].map(|factor| number::from_f64(ty, factor * number::to_f64(ty, bits))));
    edges.extend(beyond);
    edges.extend(
        own.into_iter()
            .flat_map(|bits| [bits, bits.wrapping_add(1), bits.wrapping_sub(1), bits.wrapping_neg()]),
    );
    edges.into_iter().map(|bits| bits & ty.mask()).collect()
}
