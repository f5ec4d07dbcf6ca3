//! What one program is made of. Most things are left out of each, so that those that are left meet each other often
//! (Groce and others, "Swarm Testing").

use fastrand::Rng;
use sxir_grammar::{Floats, Group, Op, Scalar, Ty, Word, number, words};

use super::signatures::{SIGNATURES, Signature, bit};

words! {
    pub enum Statement {
        Operation = "operation",
        Subgroup = "subgroup",
        Composite = "composite",
        Branch = "branch",
        Switch = "switch",
        Loop = "loop",
        Block = "block",
        Jump = "jump",
        Call = "call",
        Variable = "variable",
        Load = "load",
        Store = "store",
        Exchange = "exchange",
        Atomic = "atomic",
    }
}

pub(super) struct Mix {
    /// Each as often as it is to be chosen.
    pub statements: Vec<Statement>,
    pub ops: Vec<Op>,
    pub subgroup_ops: Vec<Op>,
    /// The numbers' types, and the one that most have.
    pub scalars: Vec<Scalar>,
    pub main: Scalar,
    pub has_vectors: bool,
    pub has_matrices: bool,
    pub has_barriers: bool,
    /// Whether subgroup operations may be under divergent control, which not every device promises anything of.
    pub subgroups_diverge: bool,
    /// Whether floats may be NaN, infinite or denormal, and how often in a hundred an operand is a literal.
    pub is_wild: bool,
    pub literals: u32,
    pub floats: Floats,
}

/// Draws that are the same on every machine, as one of a `usize` would not be.
pub(super) trait Draw {
    fn percent(&mut self, chance: u32) -> bool;
    fn among<T: Copy>(&mut self, choices: &[T]) -> T;
    fn one_of<T>(&mut self, choices: impl Iterator<Item = T> + Clone) -> Option<T>;
}

impl Draw for Rng {
    fn percent(&mut self, chance: u32) -> bool {
        self.u32(..100) < chance
    }

    fn among<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.u32(..choices.len() as u32) as usize]
    }

    fn one_of<T>(&mut self, mut choices: impl Iterator<Item = T> + Clone) -> Option<T> {
        let count = choices.clone().count() as u32;
        choices.nth(self.u32(..count.max(1)) as usize)
    }
}

impl Mix {
    pub fn new(random: &mut Rng) -> Self {
        let has_floats = random.percent(40);
        let chance = |scalar: Scalar| match scalar {
            Scalar::Bool => 0,
            Scalar::U32 => 100,
            Scalar::I32 => 80,
            Scalar::F32 => 85 * u32::from(has_floats),
            _ => {
                if scalar.is_float() {
                    25 * u32::from(has_floats)
                } else {
                    12
                }
            }
        };
        let scalars =
            Vec::from_iter(Scalar::ALL.iter().copied().filter(|&scalar| random.percent(chance(scalar))));
        let float = random.one_of(scalars.iter().copied().filter(|scalar| scalar.is_float()));
        let main = float.filter(|_| random.percent(80)).unwrap_or(random.among(&scalars));
        let mut statements = vec![Statement::Operation; random.among(&[2, 4, 8])];
        for &statement in Statement::ALL {
            let chance = if matches!(
                statement,
                Statement::Exchange | Statement::Atomic | Statement::Call | Statement::Subgroup
            ) {
                25
            } else {
                55
            };
            let weight = random.among(&[1, 1, 2, 3]) * if statement == Statement::Subgroup { 2 } else { 1 };
            statements
                .extend(std::iter::repeat_n(statement, if random.percent(chance) { weight } else { 0 }));
        }
        let mut mix = Self {
            has_barriers: statements.contains(&Statement::Exchange),
            subgroups_diverge: random.percent(70),
            statements,
            ops: Vec::new(),
            subgroup_ops: Vec::new(),
            scalars,
            main,
            has_vectors: random.percent(35),
            has_matrices: has_floats && random.percent(20),
            is_wild: random.percent(30),
            literals: random.among(&[5, 5, 15, 15, 40, 80]),
            floats: if random.percent(20) { Floats::Fast } else { Floats::Strict },
        };
        (mix.ops, mix.subgroup_ops) = (mix.some_ops(random, false), mix.some_ops(random, true));
        mix
    }

    /// Those that compilers have most rules for are the likeliest. There is at least one.
    fn some_ops(&self, random: &mut Rng, communicate: bool) -> Vec<Op> {
        use Op::*;
        let (share, has_functions) = (random.among(&[4, 8, 15, 50]), random.percent(30));
        let mut ops = vec![if communicate { random.among(&[SubgroupAdd, Ballot]) } else { Add }];
        for (&op, signatures) in SIGNATURES.iter().filter(|(op, _)| op.involves_subgroups() == communicate) {
            let chance = match op {
                Sub | Mul | Div | Rem | Convert | Select | Shl | Shr | BitAnd | BitOr | BitXor | Min
                | Max => 35.max(share),
                _ if op.is_transcendental() && !has_functions => 0,
                _ if op.group() == Group::Position => share / 2,
                _ => share,
            };
            ops.extend(
                (random.percent(chance) && signatures.iter().any(|own| self.admits(own))).then_some(op),
            );
        }
        ops
    }

    pub fn admits(&self, signature: &Signature) -> bool {
        let allowed =
            self.scalars.iter().fold(bit(Scalar::Bool) | bit(Scalar::I32), |set, &scalar| set | bit(scalar));
        signature.scalars & !allowed == 0
            && (self.has_vectors || self.has_matrices || !signature.has_vectors)
            && (self.has_matrices || !signature.has_matrices)
    }

    /// A scalar, a vector or a matrix of numbers.
    pub fn ty(&self, random: &mut Rng) -> Ty {
        match if random.bool() { self.main } else { random.among(&self.scalars) } {
            scalar if scalar.is_float() && self.has_matrices && random.percent(30) => {
                Ty::Matrix(random.u8(2..=4), random.u8(2..=4), scalar)
            }
            scalar if self.has_vectors && random.percent(40) => Ty::Vector(random.u8(2..=4), scalar),
            scalar => scalar.into(),
        }
    }

    pub fn integer(&self, random: &mut Rng) -> Scalar {
        random
            .one_of(self.scalars.iter().copied().filter(|scalar| scalar.is_integer()))
            .unwrap_or(Scalar::U32)
    }

    /// Small numbers meet each other, and the edges of a type are where it goes wrong.
    pub fn bits(&self, random: &mut Rng, ty: Scalar) -> u64 {
        let (kind, sign) = (random.u8(..10), if random.percent(40) { -1.0 } else { 1.0 });
        let power = 1u64 << random.u32(..ty.bits());
        let bits = match (ty.is_float(), kind) {
            (false, 0..4) => random.u64(..6),
            (false, 4) => random.u64(1..9).wrapping_neg(),
            (false, 5) => random.among(&[
                ty.sign_bit(),
                ty.sign_bit() - 1,
                ty.sign_bit() + 1,
                u64::MAX,
                ty.bits().into(),
                u64::from(ty.bits()) - 1,
            ]),
            (false, 6) => random.among(&[power, power - 1, power + 1, power.wrapping_neg()]),
            (false, 7) => random.u64(..300),
            (false, _) => random.u64(..),
            (true, 0..4) => number::from_f64(ty, sign * f64::from(random.u8(..10)) / 2.0),
            (true, 4) => number::from_f64(ty, sign * f64::from(1 << random.u32(..15)) * (1.0 + random.f64())),
            (true, 5) if self.is_wild => {
                let normal = 1 << ty.fraction_bits();
                random.among(&[
                    ty.infinity(),
                    number::quiet_nan(ty),
                    ty.infinity() - 1,
                    1,
                    normal,
                    normal - 1,
                ]) | if sign < 0.0 { ty.sign_bit() } else { 0 }
            }
            (true, 6) if self.is_wild => random.u64(..ty.infinity()),
            (true, _) => number::from_f64(ty, sign * random.f64() * 3.0),
        };
        bits & ty.mask()
    }
}
