//! Integer arithmetic as logic gates, which become a SAT solver's clauses (bit-blasting, by Tseitin's encoding).
//!
//! A word is a list of bits, the least significant first. Gates on constants are folded and equal gates are shared, so the
//! parts that a rule's two sides have in common cost the solver nothing.

use batsat::{Callbacks, ClauseKind, Lit, Solver, SolverInterface, SolverOpts, lbool};
use rustc_hash::FxHashMap;

pub(super) type Word = Vec<Lit>;

pub(super) struct Circuit {
    solver: Solver<ConflictLimit>,
    truth: Lit,
    gates: FxHashMap<Gate, Lit>,
}

#[derive(PartialEq, Eq, Hash)]
enum Gate {
    And(Lit, Lit),
    Xor(Lit, Lit),
}

/// Stops the solver after so many conflicts. Unlike a time limit, it gives the same answer on every machine.
struct ConflictLimit {
    left: u32,
}

impl Callbacks for ConflictLimit {
    fn on_new_clause(&mut self, _: &[Lit], kind: ClauseKind) {
        if matches!(kind, ClauseKind::Learnt) {
            self.left = self.left.saturating_sub(1);
        }
    }

    fn stop(&self) -> bool {
        self.left == 0
    }
}

impl Circuit {
    pub fn new(max_conflicts: u32) -> Self {
        let mut solver = Solver::new(SolverOpts::default(), ConflictLimit { left: max_conflicts });
        let truth = Lit::new(solver.new_var_default(), true);
        solver.add_clause_reuse(&mut vec![truth]);
        Self { solver, truth, gates: FxHashMap::default() }
    }

    /// Looks for values of `inputs` that make `goal` true. Returns None if there are none, or if the solver gives up.
    pub fn solve(mut self, goal: Lit, inputs: &[Word]) -> Option<Vec<u64>> {
        self.clause(&[goal]);
        if self.solver.solve_limited(&[]) != lbool::TRUE {
            return None;
        }
        let is_set = |bit: Lit| self.solver.value_lit(bit) == lbool::TRUE;
        let number = |word: &Word| word.iter().rev().fold(0, |high, &bit| high << 1 | u64::from(is_set(bit)));
        Some(inputs.iter().map(number).collect())
    }

    pub fn gate_count(&self) -> usize {
        self.gates.len()
    }

    fn clause(&mut self, literals: &[Lit]) {
        self.solver.add_clause_reuse(&mut literals.to_vec());
    }

    fn new_bit(&mut self) -> Lit {
        Lit::new(self.solver.new_var_default(), true)
    }

    pub fn bit(&self, is_set: bool) -> Lit {
        if is_set { self.truth } else { !self.truth }
    }

    pub fn and(&mut self, a: Lit, b: Lit) -> Lit {
        if a == !self.truth || b == !self.truth || a == !b {
            return !self.truth;
        }
        if a == self.truth || a == b {
            return b;
        }
        if b == self.truth {
            return a;
        }
        let gate = Gate::And(a.min(b), a.max(b));
        if let Some(&out) = self.gates.get(&gate) {
            return out;
        }
        let out = self.new_bit();
        self.clause(&[!out, a]);
        self.clause(&[!out, b]);
        self.clause(&[out, !a, !b]);
        self.gates.insert(gate, out);
        out
    }

    pub fn or(&mut self, a: Lit, b: Lit) -> Lit {
        !self.and(!a, !b)
    }

    pub fn xor(&mut self, a: Lit, b: Lit) -> Lit {
        if a.var() == b.var() {
            return self.bit(a != b);
        }
        for (constant, other) in [(a, b), (b, a)] {
            if constant.var() == self.truth.var() {
                return if constant == self.truth { !other } else { other };
            }
        }
        let gate = Gate::Xor(a.min(b), a.max(b));
        if let Some(&out) = self.gates.get(&gate) {
            return out;
        }
        let out = self.new_bit();
        self.clause(&[!out, a, b]);
        self.clause(&[!out, !a, !b]);
        self.clause(&[out, !a, b]);
        self.clause(&[out, a, !b]);
        self.gates.insert(gate, out);
        out
    }

    pub fn choose(&mut self, condition: Lit, then: Lit, otherwise: Lit) -> Lit {
        if then == otherwise {
            return then;
        }
        let first = self.and(condition, then);
        let second = self.and(!condition, otherwise);
        self.or(first, second)
    }

    pub fn any(&mut self, bits: impl IntoIterator<Item = Lit>) -> Lit {
        bits.into_iter().fold(self.bit(false), |so_far, bit| self.or(so_far, bit))
    }

    pub fn input(&mut self, width: usize) -> Word {
        (0..width).map(|_| self.new_bit()).collect()
    }

    pub fn constant(&self, number: u64, width: usize) -> Word {
        (0..width as u32).map(|position| self.bit(number.unbounded_shr(position) & 1 == 1)).collect()
    }

    /// Cuts a word short, or extends it with zeros or with its sign.
    pub fn resize(&self, word: &[Lit], width: usize, is_signed: bool) -> Word {
        let mut resized = word.to_vec();
        resized.resize(width, self.sign(word, is_signed));
        resized
    }

    pub fn sign(&self, word: &[Lit], is_signed: bool) -> Lit {
        if is_signed { word[word.len() - 1] } else { self.bit(false) }
    }

    pub fn bitwise(&mut self, gate: fn(&mut Self, Lit, Lit) -> Lit, a: &[Lit], b: &[Lit]) -> Word {
        a.iter().zip(b).map(|(&a, &b)| gate(self, a, b)).collect()
    }

    pub fn select(&mut self, condition: Lit, then: &[Lit], otherwise: &[Lit]) -> Word {
        then.iter()
            .zip(otherwise)
            .map(|(&then, &otherwise)| self.choose(condition, then, otherwise))
            .collect()
    }

    pub fn differ(&mut self, a: &[Lit], b: &[Lit]) -> Lit {
        let differences = self.bitwise(Self::xor, a, b);
        self.any(differences)
    }

    pub fn less(&mut self, a: &[Lit], b: &[Lit], is_signed: bool) -> Lit {
        // The highest bit that differs decides.
        let mut is_less = self.bit(false);
        for position in 0..a.len() {
            let is_sign = is_signed && position + 1 == a.len();
            let differs = self.xor(a[position], b[position]);
            is_less = self.choose(differs, if is_sign { a[position] } else { b[position] }, is_less);
        }
        is_less
    }

    /// Returns the sum and the carry out of it.
    fn add_with_carry(&mut self, a: &[Lit], b: &[Lit], mut carry: Lit) -> (Word, Lit) {
        let mut sum = Vec::new();
        for (&a, &b) in a.iter().zip(b) {
            let half = self.xor(a, b);
            sum.push(self.xor(half, carry));
            let generated = self.and(a, b);
            let propagated = self.and(half, carry);
            carry = self.or(generated, propagated);
        }
        (sum, carry)
    }

    pub fn add(&mut self, a: &[Lit], b: &[Lit]) -> Word {
        self.add_with_carry(a, b, self.bit(false)).0
    }

    pub fn subtract(&mut self, a: &[Lit], b: &[Lit]) -> Word {
        self.add_with_carry(a, &complement(b), self.bit(true)).0
    }

    pub fn negate_if(&mut self, condition: Lit, word: &[Lit]) -> Word {
        let flipped = self.bitwise(Self::xor, word, &vec![condition; word.len()]);
        self.add_with_carry(&flipped, &self.constant(0, word.len()), condition).0
    }

    /// The low half of the product.
    pub fn multiply(&mut self, a: &[Lit], b: &[Lit]) -> Word {
        // A fixed order makes `a * b` and `b * a` the same gates. It also makes a constant the multiplier.
        let (multiplicand, multiplier) = if a < b { (b, a) } else { (a, b) };
        let width = a.len();
        let mut product = self.constant(0, width);
        for (position, &bit) in multiplier.iter().enumerate() {
            let row = self.bitwise(Self::and, multiplicand, &vec![bit; width - position]);
            let sum = self.add(&product[position..], &row);
            product[position..].copy_from_slice(&sum);
        }
        product
    }

    /// Returns the quotient, rounded toward zero, and the remainder, which has the dividend's sign.
    pub fn divide(&mut self, dividend: &[Lit], divisor: &[Lit], is_signed: bool) -> (Word, Word) {
        let width = dividend.len();
        let is_dividend_negative = self.sign(dividend, is_signed);
        let is_divisor_negative = self.sign(divisor, is_signed);
        let dividend = self.negate_if(is_dividend_negative, dividend);
        let divisor = self.negate_if(is_divisor_negative, divisor);

        // Long division. The remainder has only as many bits as have been brought down.
        let mut quotient = self.constant(0, width);
        let mut remainder = Word::new();
        for position in (0..width).rev() {
            remainder.insert(0, dividend[position]);
            let (low, high) = divisor.split_at(remainder.len());
            let (difference, is_enough) = self.add_with_carry(&remainder, &complement(low), self.bit(true));
            let is_divisor_longer = self.any(high.iter().copied());
            quotient[position] = self.and(is_enough, !is_divisor_longer);
            remainder = self.select(quotient[position], &difference, &remainder);
        }
        let is_quotient_negative = self.xor(is_dividend_negative, is_divisor_negative);
        (self.negate_if(is_quotient_negative, &quotient), self.negate_if(is_dividend_negative, &remainder))
    }

    /// Shifts toward the low bits by `count` modulo the width, and brings in `fill` at the top.
    pub fn shift_right(&mut self, word: &[Lit], count: &[Lit], fill: Lit) -> Word {
        let mut result = word.to_vec();
        for (stage, &bit) in count.iter().enumerate().take(word.len().ilog2() as usize) {
            let mut shifted = result[1 << stage..].to_vec();
            shifted.resize(word.len(), fill);
            result = self.select(bit, &shifted, &result);
        }
        result
    }

    pub fn shift_left(&mut self, word: &[Lit], count: &[Lit]) -> Word {
        reversed(&self.shift_right(&reversed(word), count, self.bit(false)))
    }

    pub fn count_ones(&mut self, word: &[Lit]) -> Word {
        let mut total = self.constant(0, word.len().ilog2() as usize + 1);
        for &bit in word {
            total = self.add(&total, &self.resize(&[bit], total.len(), false));
        }
        self.resize(&total, word.len(), false)
    }

    /// Returns the last of `positions` at which the word has a one, or all ones if there is none.
    pub fn find_one(&mut self, word: &[Lit], positions: impl Iterator<Item = usize>) -> Word {
        let mut found = self.constant(u64::MAX, word.len());
        for position in positions {
            found = self.select(word[position], &self.constant(position as u64, word.len()), &found);
        }
        found
    }
}

pub(super) fn complement(word: &[Lit]) -> Word {
    word.iter().map(|&bit| !bit).collect()
}

pub(super) fn reversed(word: &[Lit]) -> Word {
    word.iter().rev().copied().collect()
}
