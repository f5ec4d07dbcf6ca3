//! Seeded random kernels of float arithmetic, in which every kind of latitude meets every other.

use fastrand::Rng;

const LANES: u32 = 8;
const RESULTS: usize = 4;

struct Generator {
    random: Rng,
    ty: &'static str,
    values: Vec<String>,
    names: usize,
    is_divergent: bool,
}

/// A script with one dispatch. Every `(+ ` in it adds floats.
pub fn program(seed: u64) -> String {
    let mut random = Rng::with_seed(seed);
    let (ty, floats) = (
        ["f32", "f32", "f32", "f32", "f16", "f64"][random.usize(..6)],
        ["fast", "strict"][random.usize(..2)],
    );
    let mut g = Generator {
        random,
        ty,
        values: ["a", "b", "c"].map(str::to_owned).into(),
        names: 0,
        is_divergent: false,
    };
    let body = g.statements(2);
    let results =
        String::from_iter((0..RESULTS).map(|index| format!("(store out g {index} {})", g.value(3))));
    let is_wild = g.random.u8(..4) == 0;
    let data = Vec::from_iter((0..6 * LANES).map(|_| g.number(is_wild))).join(" ");
    let (lanes, cells) = (2 * LANES, 2 * LANES as usize * RESULTS);
    format!(
        "(module floats :floats {floats}
           (buffer in (array (array {ty} 3)) :read-only) (buffer out (array (array {ty} {RESULTS}))) (buffer side (array {ty})) (buffer total f32)
           (workgroup passed (array {ty} {LANES}))
           (kernel main :workgroup {LANES}
             (let (g i) (values (global-id :x) (local-index)))
             (let (a b c) (values (load in g 0) (load in g 1) (load in g 2)))
             (var v a) (var cells (make (array {ty} 2) b c))
             {body} {results}))
         (data in {data}) (data out (zeros {cells})) (data side (zeros {lanes})) (run :groups 2)"
    )
}

impl Generator {
    fn number(&mut self, is_wild: bool) -> String {
        let tiny = match self.ty {
            "f16" => "3e-5",
            "f32" => "1e-39",
            _ => "1e-310",
        };
        match self.random.u8(..if is_wild { 12 } else { 8 }) {
            0..2 => format!("{}.0", self.random.i8(-4..=4)),
            2..8 => format!("{:.4}", self.random.f32() * 5.0 - 2.0),
            8 => format!("{:.1}", self.random.f32() * 3000.0),
            9 => format!("{:.2e}", self.random.f32() / 500.0 + 0.001),
            _ => ["-0.0", "inf", "nan", tiny, tiny, tiny][self.random.usize(..6)].to_owned(),
        }
    }

    fn statements(&mut self, depth: u8) -> String {
        (0..self.random.u8(1..4)).map(|_| self.statement(depth)).collect()
    }

    fn inside(&mut self, depth: u8) -> String {
        let outer = (self.values.len(), std::mem::replace(&mut self.is_divergent, true));
        let text = self.statements(depth - 1);
        self.values.truncate(outer.0);
        self.is_divergent = outer.1;
        text
    }

    fn statement(&mut self, depth: u8) -> String {
        self.names += 1;
        let (name, value) = (format!("n{}", self.names), self.value(2));
        let bind = |g: &mut Self, text: String| {
            g.values.push(name.clone());
            text
        };
        match self.random.u8(..if depth == 0 { 6 } else { 12 }) {
            0 | 1 => format!("(store v {value})"),
            2 => format!("(store cells (u32 {}) {value})", self.condition()),
            3 => format!("(store side g {value})"),
            6 | 7 => {
                format!("(if {} (do {}) (do {}))", self.condition(), self.inside(depth), self.inside(depth))
            }
            8 => format!(
                "(for :label {name} (k 0 3) {} (when {} (exit {name})))",
                self.inside(depth),
                self.condition()
            ),
            9 if !self.is_divergent => bind(
                self,
                format!(
                    "(store passed i {value}) (barrier) (let {name} (load passed (bit-xor i 1))) (barrier)"
                ),
            ),
            10 if !self.is_divergent => bind(self, format!("(let {name} (subgroup-add {value}))")),
            11 => format!("(atomic-add total (f32 {value}))"),
            _ => bind(self, format!("(let {name} {value})")),
        }
    }

    fn condition(&mut self) -> String {
        let (op, left) = (["<", "<", ">=", "="][self.random.usize(..4)], self.value(2));
        // One side is sometimes the other but for rounding.
        let right = if self.random.u8(..8) == 0 { format!("(* 3.0 (/ {left} 3.0))") } else { self.value(1) };
        format!("({op} {left} {right})")
    }

    fn value(&mut self, depth: u8) -> String {
        if depth == 0 {
            return match self.random.u8(..8) {
                0 => "(load v)".to_owned(),
                1 => format!("(load cells {})", self.random.u8(..2)),
                2 => format!("({1} {0})", self.number(false), self.ty),
                _ => self.values[self.random.usize(..self.values.len())].clone(),
            };
        }
        let [x, y, z] = [(); 3].map(|()| {
            let depth = self.random.u8(..depth);
            self.value(depth)
        });
        let mut pick = |choices: &'static str| {
            self.random.choice(Vec::from_iter(choices.split(' '))).expect("there are choices")
        };
        let (binary, any, positive, unit) = (
            pick("+ + + - - * * * / min max"),
            pick("sin cos atan exp exp2 sinh cosh tanh asinh tan"),
            pick("log log2 acosh"),
            pick("asin acos atanh"),
        );
        let (exact, floats) =
            (pick("abs - floor fract round sign trunc"), pick("    :floats\tfast :floats\tstrict"));
        match self.random.u8(..if self.ty == "f64" { 21 } else { 26 }) {
            0..14 => format!("({binary} {x} {y} {floats})"),
            14 => format!("(fma {x} {y} {z})"),
            15 => format!("({exact} {x})"),
            16 => format!("(sqrt (abs {x}))"),
            17 => format!("(mix {x} {y} {z})"),
            18 => format!("(dot (vector {x} {y} {z}) (normalize (vector a b c)))"),
            19 => format!("(select (< {x} {y}) {x} {z})"),
            20 => format!("({} (f16 {x}))", self.ty),
            21 | 22 => format!("({any} {x})"),
            23 => format!("({positive} (+ 1.0 (abs {x})))"),
            24 => format!("({unit} (* 0.9 (clamp {x} -1.0 1.0)))"),
            _ => format!("(pow (abs {x}) {y})"),
        }
    }
}
