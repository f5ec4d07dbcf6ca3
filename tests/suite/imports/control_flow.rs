//! Random GLSL whose functions loop, break, continue and return early. Optimising it moves values across constructs.

const FUNCTIONS: [&str; 3] = ["f", "g", "h"];

pub fn shader(seed: u64) -> String {
    let mut generator = Generator { random: fastrand::Rng::with_seed(seed), callable: &[], loops: 0 };
    let mut text = "#version 450
        layout(local_size_x = 8) in;
        layout(binding = 0) readonly buffer In { uint z[8]; };
        layout(binding = 1) buffer Out { uint o[8]; };\n"
        .to_owned();
    for (index, name) in FUNCTIONS.into_iter().enumerate() {
        generator.callable = &FUNCTIONS[..index];
        let body = generator.block(2, &[]);
        text += &format!("uint {name}(uint a) {{ uint b = z[1], c = 0u; {body} return a + b + c; }}\n");
    }
    text + "void main() {
        uint i = gl_LocalInvocationIndex, v, w;
        do { v = h(i); } while (false);
        do { w = g(i); } while (false);
        o[i] = v + 7u * w + z[i];
    }\n"
}

struct Generator {
    random: fastrand::Rng,
    callable: &'static [&'static str],
    /// How many loops have been written. Each has a counter of its own.
    loops: usize,
}

impl Generator {
    /// `jumps` holds those of `break` and `continue` that are allowed here.
    fn block(&mut self, depth: u32, jumps: &[&str]) -> String {
        let statements = Vec::from_iter((0..self.random.u32(1..=2)).map(|_| self.statement(depth, jumps)));
        format!("{{ {} }}", statements.join(" "))
    }

    fn statement(&mut self, depth: u32, jumps: &[&str]) -> String {
        let in_loop = ["break", "continue"];
        match self.random.u32(..if depth == 0 { 3 } else { 8 }) {
            0 => format!("{} = {};", self.variable(), self.expression()),
            1 if !jumps.is_empty() => {
                format!("if ({}) {};", self.condition(), jumps[self.random.usize(..jumps.len())])
            }
            1 | 2 => format!("if ({}) return {};", self.condition(), self.expression()),
            3 => {
                let condition = self.condition();
                format!(
                    "if ({condition}) {} else {}",
                    self.block(depth - 1, jumps),
                    self.block(depth - 1, jumps)
                )
            }
            4 | 5 => {
                self.loops += 1;
                let i = format!("i{}", self.loops);
                format!(
                    "for (uint {i} = 0u; {i} < z[0]; {i}++) {{ a += {i}; {} }}",
                    self.block(depth - 1, &in_loop)
                )
            }
            6 => format!("do {} while (false);", self.block(depth - 1, &in_loop)),
            _ => {
                let jumps = [jumps, &["break"]].concat();
                let [first, second, other] = [(); 3].map(|()| self.block(depth - 1, &jumps));
                format!("switch (b & 3u) {{ case 0u: {first} case 2u: {second} break; default: {other} }}")
            }
        }
    }

    fn condition(&mut self) -> String {
        let value = self.expression();
        if self.random.bool() { format!("({value} & 1u) == 0u") } else { format!("a > 2u && {value} < 9u") }
    }

    fn expression(&mut self) -> String {
        let operand = self.variable();
        match self.random.choice(self.callable) {
            Some(function) if self.random.u32(..6) == 0 => format!("{function}({operand})"),
            _ if self.random.bool() => format!("z[{operand} % 8u]"),
            _ => format!("({operand} + {})", self.variable()),
        }
    }

    fn variable(&mut self) -> char {
        self.random.char('a'..='c')
    }
}
