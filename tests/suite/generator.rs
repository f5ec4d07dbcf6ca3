//! Seeded random programs as text: valid, terminating, free of races and of anything undefined.
//!
//! They lean on what the printer, the passes and the engine find hard: exits through several constructs,
//! loops that lanes leave at different times, shadowed names, literals, and subgroups under divergence.

use std::fmt::Write;

use fastrand::Rng;

const TYPES: [&str; 7] = ["u32", "u32", "i32", "u8", "i64", "f32", "(vec 2 u32)"];

#[derive(Clone)]
struct Target {
    label: String,
    results: Vec<&'static str>,
    /// For a loop, how a `continue` to it starts, and the types of the rest.
    again: Option<(String, Vec<&'static str>)>,
}

#[derive(Clone, Default)]
struct Scope {
    /// Names with their types, and whether each is a variable. A later one hides an earlier.
    names: Vec<(String, &'static str, bool)>,
    targets: Vec<Target>,
    returns: Vec<&'static str>,
}

struct Generator {
    random: Rng,
    funcs: Vec<(&'static str, &'static str)>,
    uses_subgroups: bool,
    labels: usize,
}

/// A script with one dispatch.
pub fn program(seed: u64) -> String {
    let mut g = Generator {
        random: Rng::with_seed(seed),
        funcs: Vec::new(),
        uses_subgroups: seed.is_multiple_of(2),
        labels: 0,
    };
    let mut text = "(module random (buffer in (array u32) :read-only) (buffer out (array u32)) (private table (array u32 4) 1 2 3 4) (struct Pair (low u32) (rest (array u32 2))) (private pair Pair 5 6 7)\n".to_owned();
    for index in 0..g.random.usize(0..3) {
        let (param, result) = (g.pick(&TYPES), g.pick(&TYPES));
        let scope = Scope {
            names: vec![("a".to_owned(), param, false), ("v".to_owned(), "u32", true)],
            returns: vec![result],
            ..Scope::default()
        };
        let _ = writeln!(
            text,
            "(func f{index} ((a {param}) (v (ptr local u32))) {result} {})",
            g.body(&scope, &[result], 3)
        );
        g.funcs.push((param, result));
    }
    let scope = Scope {
        names: vec![("a".to_owned(), "u32", false), ("v".to_owned(), "u32", true)],
        ..Scope::default()
    };
    let (size, body) = (g.pick(&[1, 7, 32, 40, 64]), g.body(&scope, &["u32"], 4));
    let _ = write!(
        text,
        "(kernel main :workgroup {size} (let a (load in (global-id :x))) (var v a) (store out (global-id :x) (+ (do {body}) (load v) (load table 1) (load pair :rest 1) (load out (global-id :x))))))"
    );
    format!(
        "{text}\n(data in (random {0} :seed {seed} :to 20)) (data out (zeros {0})) (run main :groups 3)",
        3 * size
    )
}

impl Generator {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn label(&mut self) -> String {
        self.labels += 1;
        format!("l{}", self.labels)
    }

    fn values(&mut self, scope: &Scope, types: &[&'static str], depth: usize) -> String {
        types.iter().map(|ty| format!(" {}", self.value(scope, ty, depth))).collect()
    }

    fn visible(
        &mut self,
        scope: &Scope,
        test: impl Fn(&str, bool) -> bool,
    ) -> Option<(String, &'static str, bool)> {
        let is_hidden =
            |index: usize| scope.names[index + 1..].iter().any(|later| later.0 == scope.names[index].0);
        let found: Vec<usize> = (0..scope.names.len())
            .filter(|&index| !is_hidden(index) && test(scope.names[index].1, scope.names[index].2))
            .collect();
        self.random.choice(found).map(|index| scope.names[index].clone())
    }

    /// Statements, and then values of these types.
    fn body(&mut self, scope: &Scope, results: &[&'static str], depth: usize) -> String {
        let (mut scope, mut text) = (scope.clone(), String::new());
        for _ in 0..self.random.usize(0..=depth + 1) {
            text += &self.statement(&mut scope, depth);
        }
        format!("{text} (values{})", self.values(&scope, results, depth))
    }

    fn statement(&mut self, scope: &mut Scope, depth: usize) -> String {
        let (name, ty, inner) =
            (self.pick(&["a", "b", "c", "d"]), self.pick(&TYPES), depth.saturating_sub(1));
        match self.random.u8(0..if depth == 0 { 5 } else { 12 }) {
            choice @ 0..=1 => {
                let text = format!(
                    "({} {name} {})",
                    ["let", "var"][usize::from(choice)],
                    self.value(scope, ty, depth)
                );
                scope.names.push((name.to_owned(), ty, choice == 1));
                text
            }
            2 => {
                let (name, ty, _) =
                    self.visible(scope, |_, is_variable| is_variable).expect("`v` is never hidden");
                format!("(store {name} {})", self.value(scope, ty, depth))
            }
            3 | 10 => format!("(store {} {})", self.place(scope, inner), self.value(scope, "u32", inner)),
            11 => format!(
                "(do (var own (load pair)) (store own :low {}) (store own :rest 1 (load pair :low)) (store pair (load own)))",
                self.value(scope, "u32", inner)
            ),
            4 | 5 => format!(
                "(when {} (store v (+ (load v) 1)) {})",
                self.condition(scope, inner),
                self.jump(scope, inner)
            ),
            6 => {
                let label = self.label();
                let mut inside = scope.clone();
                inside.targets.push(Target {
                    label: label.clone(),
                    results: Vec::new(),
                    again: Some((String::new(), Vec::new())),
                });
                inside.names.push((name.to_owned(), "u32", false));
                format!(
                    "(for :label {label} ({name} 0 (bit-and {} 3)) {})",
                    self.value(scope, "u32", inner),
                    self.body(&inside, &[], inner)
                )
            }
            7 => {
                let types = [ty, self.pick(&TYPES)];
                let text = format!("(let ({name} e) {})", self.construct(scope, &types, inner));
                scope.names.extend([(name.to_owned(), ty, false), ("e".to_owned(), types[1], false)]);
                text
            }
            _ => self.construct(scope, &[], inner),
        }
    }

    /// The way to a u32 in memory that only this invocation uses.
    fn place(&mut self, scope: &Scope, depth: usize) -> String {
        match self.random.u8(0..3) {
            0 => format!("table (bit-and {} 3)", self.value(scope, "u8", depth)),
            _ => self
                .pick(&[
                    "table 0",
                    "table 1",
                    "pair :low",
                    "pair :rest 0",
                    "pair :rest 1",
                    "out (global-id :x)",
                ])
                .to_owned(),
        }
    }

    fn jump(&mut self, scope: &Scope, depth: usize) -> String {
        match self.random.choice(&scope.targets).filter(|_| self.random.u8(..) > 20).cloned() {
            Some(Target { label, again: Some((start, types)), .. }) if self.random.bool() => {
                format!("(continue {label} {start}{})", self.values(scope, &types, depth))
            }
            Some(target) => format!("(exit {}{})", target.label, self.values(scope, &target.results, depth)),
            None => format!("(return{})", self.values(scope, &scope.returns.clone(), depth)),
        }
    }

    fn construct(&mut self, scope: &Scope, results: &[&'static str], depth: usize) -> String {
        let (label, mut inside) = (self.label(), scope.clone());
        inside.targets.push(Target { label: label.clone(), results: results.to_vec(), again: None });
        match self.random.u8(0..6) {
            0 => format!("(block {label} {})", self.body(&inside, results, depth)),
            1 => format!(
                "(if :label {label} {} (do {}) (do {}))",
                self.condition(scope, depth),
                self.body(&inside, results, depth),
                self.body(&inside, results, depth)
            ),
            2 => format!(
                "(if {} (do {}) (do (do {}) {}))",
                self.condition(scope, depth),
                self.body(scope, results, depth),
                self.body(scope, &[], depth),
                self.jump(scope, 0)
            ),
            3 => {
                let clauses: String = (0..2)
                    .map(|_| format!("({} {})", self.condition(scope, depth), self.body(scope, results, 0)))
                    .collect();
                format!("(cond {clauses} (else {}))", self.body(scope, results, depth))
            }
            4 => {
                let arms: String = ["case (0)", "case (1 3)", "else"]
                    .iter()
                    .map(|arm| format!("({arm} {})", self.body(&inside, results, depth)))
                    .collect();
                format!("(switch :label {label} (bit-and {} 3) {arms})", self.value(scope, "u32", depth))
            }
            _ => {
                let (ty, count) = (self.pick(&TYPES), format!("n-{label}"));
                let header = format!(
                    "({count} (bit-and {} 3)) (p {}) (q {})",
                    self.value(scope, "u32", 0),
                    self.value(scope, ty, 0),
                    self.value(scope, ty, 0)
                );
                inside.names.extend([("p".to_owned(), ty, false), ("q".to_owned(), ty, false)]);
                let done = self.values(&inside, results, 0);
                inside.targets.last_mut().expect("it was pushed above").again =
                    Some((format!("(- {count} 1)"), vec![ty, ty]));
                let (body, next) = (self.body(&inside, &[], depth), self.value(&inside, ty, depth));
                format!(
                    "(loop {label} ({header}) (when (= {count} 0) (exit {label}{done})) (do {body}) (continue {label} (- {count} 1) {next} p))"
                )
            }
        }
    }

    fn condition(&mut self, scope: &Scope, depth: usize) -> String {
        match self.random.u8(0..if depth == 0 { 3 } else { 6 }) {
            0 => format!("(= (bit-and {} 1) 0)", self.value(scope, "u32", depth)),
            1 | 2 => {
                let ty = self.pick(&TYPES[..6]);
                format!("({}{})", self.pick(&["<", ">=", "!="]), self.values(scope, &[ty, ty], depth))
            }
            3 if self.uses_subgroups => {
                format!("({} {})", self.pick(&["vote-any", "vote-all"]), self.condition(scope, depth - 1))
            }
            _ => format!(
                "({} {} {})",
                self.pick(&["and", "or", "bit-xor"]),
                self.condition(scope, depth - 1),
                self.condition(scope, depth - 1)
            ),
        }
    }

    fn value(&mut self, scope: &Scope, ty: &'static str, depth: usize) -> String {
        let inner = depth.saturating_sub(1);
        let is_vector = ty.starts_with('(');
        match self.random.u8(0..if depth == 0 { 3 } else { 11 }) {
            0 if is_vector => format!("(const {ty} {} {})", self.random.u8(0..2), self.random.u8(0..2)),
            0 if ty == "f32" => format!("(f32 {})", self.pick(&["0.1", "-0.0", "1e-5", "3", "0x1.8p1"])),
            0 => format!("({ty} {})", self.pick(&["0", "1", "7", "0xFF"])),
            1 | 2 => match self.visible(scope, |other, _| other == ty) {
                Some((name, _, is_variable)) => {
                    if is_variable {
                        format!("(load {name})")
                    } else {
                        name
                    }
                }
                None if is_vector => "(vector (load v) 1)".to_owned(),
                None => format!("({ty} (load v))"),
            },
            3 => format!(
                "({} {} {})",
                self.pick(&["+", "-", "*", "max"]),
                self.value(scope, ty, inner),
                self.value(scope, ty, inner)
            ),
            4 => format!("({} 3 {} 1)", self.pick(&["+", "*"]), self.value(scope, ty, inner)),
            5 => format!("(select {}{})", self.condition(scope, inner), self.values(scope, &[ty, ty], inner)),
            6 if ty == "u32" => format!(
                "(extract {} (bit-and {} 1))",
                self.value(scope, TYPES[6], inner),
                self.value(scope, "i32", inner)
            ),
            6 if is_vector => {
                format!("(insert {} :y {})", self.value(scope, ty, inner), self.value(scope, "u32", inner))
            }
            6 => format!(
                "(convert {ty} (select {} 1 {}))",
                self.condition(scope, 0),
                self.value(scope, self.funcs.first().map_or("i32", |_| "u8"), inner)
            ),
            7 if self.uses_subgroups && ty != "f32" => {
                let (op, options) = self.pick(&[
                    ("subgroup-add", ""),
                    ("subgroup-max", ":scan inclusive"),
                    ("subgroup-xor", ":scan exclusive"),
                    ("broadcast-first", ""),
                ]);
                format!("({op} {} {options})", self.value(scope, ty, inner))
            }
            7 | 10 if ty == "u32" => format!("(load {})", self.place(scope, inner)),
            8 => match self.funcs.iter().rposition(|&(_, result)| result == ty) {
                Some(index) => format!("(call f{index} {} v)", self.value(scope, self.funcs[index].0, inner)),
                None => self.value(scope, ty, inner),
            },
            9 => self.construct(scope, &[ty], inner),
            _ => self.value(scope, ty, 0),
        }
    }
}
