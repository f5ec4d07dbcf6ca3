//! PTX 6.3 for sm_70 and later: the first with the memory model and the `.sync` operations.
//!
//! After lowering a kernel is one function on scalars. Each value gets a register, each construct a
//! label, and an exit is moves and a branch.

mod memory;
mod operation;

use std::fmt::Write;

use cranelift_entity::SecondaryMap;
use memory::Address;
use rustc_hash::FxHashMap;
use sxir_grammar::target::Target;
use sxir_grammar::{
    Body, Diagnostic, FuncId, GlobalId, Inst, Label, Local, Module, Op, Region, Scalar, Span, Value,
};

#[derive(Clone, Debug)]
pub struct Ptx {
    pub text: String,
    pub kernels: Vec<PtxKernel>,
    /// Each line of the kernels' code, with the span of the instruction that it came from.
    pub code: Vec<(Span, String)>,
}

#[derive(Clone, Debug)]
pub struct PtxKernel {
    /// Its name in the module, and in the text.
    pub name: String,
    pub entry: String,
    pub parameters: Vec<Parameter>,
}

/// Every buffer, uniform and push constant is passed in global memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parameter {
    /// A `.u64` device pointer.
    Address(GlobalId),
    /// A `.u32` count of bytes, for a buffer with a runtime array.
    Size(GlobalId),
    /// For a global with a count, a `.u64` device pointer to each element's pointer and size, as pairs of `.u64`.
    Table(GlobalId),
}

pub fn ptx(module: &Module) -> Result<Ptx, Diagnostic> {
    ptx_for(module, &Target::ptx())
}

/// The same for a target that is without some operations.
pub fn ptx_for(module: &Module, target: &Target) -> Result<Ptx, Diagnostic> {
    let mut used = module.kernels().flat_map(|kernel| module.globals_used(kernel));
    if let Some(id) = used.find(|&id| module.global_pointer(id).handle().is_some()) {
        let message = format!(
            "sxir cannot yet emit images and samplers as PTX, and `{}` is one",
            module.globals[id].name
        );
        return Err(Diagnostic::at(module.globals[id].span, message).unsupported());
    }
    // PTX has no specialization constants, so their current values are final.
    for kernel in module.kernels() {
        sxir_grammar::verify_sizes(module, kernel)?;
    }
    let module = crate::lowered(module, target)?;
    let mut text =
        format!("// {}\n.version 6.3\n.target sm_70\n.address_size 64\n", identifier(&module.name));
    let (mut kernels, mut lines) = (Vec::<PtxKernel>::new(), Vec::new());
    for id in module.kernels() {
        let name = module.funcs[id].name.clone();
        // The prefix keeps a name clear of PTX's own words.
        let mut entry = format!("kernel_{}", identifier(&name));
        while kernels.iter().any(|other| other.entry == entry) {
            entry.push('_');
        }
        let (code, parameters) = Emitter::kernel(&module, id, &entry, &mut lines)?;
        text.push_str(&code);
        kernels.push(PtxKernel { name, entry, parameters });
    }
    Ok(Ptx { text, kernels, code: lines })
}

/// A user's name with nothing in it that PTX could take for syntax.
fn identifier(name: &str) -> String {
    name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect()
}

/// The kinds of register: each one's prefix, and its type.
const CLASSES: [(&str, &str); 6] =
    [("p", "pred"), ("h", "b16"), ("r", "b32"), ("rd", "b64"), ("f", "f32"), ("fd", "f64")];

/// An 8- or 16-bit integer is held in 32 bits, extended as its sign says.
fn class(ty: Scalar) -> usize {
    match ty {
        Scalar::Bool => 0,
        Scalar::F16 => 1,
        Scalar::I8 | Scalar::U8 | Scalar::I16 | Scalar::U16 | Scalar::I32 | Scalar::U32 => 2,
        Scalar::I64 | Scalar::U64 => 3,
        Scalar::F32 => 4,
        Scalar::F64 => 5,
    }
}

/// The suffix for moving a register that holds `ty`.
fn untyped(ty: Scalar) -> &'static str {
    CLASSES[class(ty)].1
}

/// The suffix for `ty` itself.
fn exact(ty: Scalar) -> String {
    format!(
        "{}{}",
        if ty.is_float() {
            'f'
        } else if ty.is_signed() {
            's'
        } else {
            'u'
        },
        ty.bits()
    )
}

/// The suffix for computing on a register that holds `ty`.
fn typed(ty: Scalar) -> String {
    exact(if class(ty) == 2 { Scalar::integer(32, ty.is_signed()) } else { ty })
}

struct Emitter<'a> {
    module: &'a Module,
    body: &'a Body,
    size: [u32; 3],
    declarations: String,
    code: String,
    /// Where in that each instruction's part starts.
    origins: Vec<(usize, Span)>,
    registers: [u32; CLASSES.len()],
    labels: u32,
    locals: SecondaryMap<Local, String>,
    addresses: FxHashMap<Value, Address>,
    /// For each construct: the label and the registers for its exits, and those for its continues.
    targets: SecondaryMap<Label, [(String, Vec<String>); 2]>,
    local_bytes: u64,
}

/// Appends one instruction.
macro_rules! code {
    ($emitter:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        $emitter.line(&line);
    }};
}
use code;

impl<'a> Emitter<'a> {
    fn kernel(
        module: &'a Module,
        id: FuncId,
        entry: &str,
        lines: &mut Vec<(Span, String)>,
    ) -> Result<(String, Vec<Parameter>), Diagnostic> {
        let func = &module.funcs[id];
        let (declarations, code, registers, labels, locals, addresses, targets, local_bytes) =
            Default::default();
        let size = module.workgroup_size(id);
        let mut emitter = Self {
            module,
            body: &func.body,
            size,
            declarations,
            code,
            origins: vec![(0, func.span)],
            registers,
            labels,
            locals,
            addresses,
            targets,
            local_bytes,
        };
        let (parameters, declared): (Vec<Parameter>, Vec<String>) = emitter.globals(id)?.into_iter().unzip();
        emitter.region(&func.body.region);
        for (what, found, most) in [
            ("invocations along z", size[2].into(), 64),
            ("bytes of local memory", emitter.local_bytes, 512 << 10),
        ] {
            if found > most {
                return Err(Diagnostic::at(
                    func.span,
                    format!("this kernel has {found} {what}; CUDA allows {most}"),
                )
                .unsupported());
            }
        }
        let mut text = format!("\n.visible .entry {entry}(");
        text.push_str(&Vec::from_iter(declared.iter().map(|parameter| format!("\n  {parameter}"))).join(","));
        let _ = writeln!(text, ")\n.reqntid {}, {}, {}\n{{", size[0], size[1], size[2]);
        for ((prefix, ty), count) in
            CLASSES.into_iter().zip(emitter.registers).filter(|&(_, count)| count > 0)
        {
            let _ = writeln!(text, "  .reg .{ty} %{prefix}<{count}>;");
        }
        let _ = write!(text, "{}\n{}}}\n", emitter.declarations, emitter.code);
        let mut start = 0;
        for line in emitter.code.lines() {
            let (_, span) = emitter.origins[emitter.origins.partition_point(|&(from, _)| from <= start) - 1];
            lines.push((span, line.to_owned()));
            start += line.len() + 1;
        }
        Ok((text, parameters))
    }

    fn line(&mut self, instruction: &str) {
        let _ = writeln!(self.code, "  {instruction};");
    }

    fn register(&mut self, ty: Scalar) -> String {
        self.registers[class(ty)] += 1;
        format!("%{}{}", CLASSES[class(ty)].0, self.registers[class(ty)] - 1)
    }

    /// Appends `opcode result, operands...`, and gives the result's new register.
    fn compute(&mut self, ty: Scalar, opcode: &str, operands: &[&str]) -> String {
        let result = self.register(ty);
        code!(self, "{opcode} {result}, {}", operands.join(", "));
        result
    }

    fn copy(&mut self, ty: Scalar, source: &str) -> String {
        self.compute(ty, &format!("mov.{}", untyped(ty)), &[source])
    }

    fn label(&mut self) -> String {
        self.labels += 1;
        format!("$L{}", self.labels)
    }

    /// Puts a label here. A branch to the very next line is dropped.
    fn place(&mut self, label: &str) {
        let kept = self
            .code
            .strip_suffix(&format!("\n  bra {label};\n"))
            .map_or(self.code.len(), |before| before.len() + 1);
        self.code.truncate(kept);
        self.origins
            .iter_mut()
            .rev()
            .take_while(|(start, _)| *start > kept)
            .for_each(|(start, _)| *start = kept);
        let _ = writeln!(self.code, "{label}:");
    }

    fn scalar(&self, value: Value) -> Scalar {
        self.module.scalar_of(self.body, value)
    }

    /// A register, or an immediate where PTX has them.
    fn immediate(&mut self, ty: Scalar, bits: u64) -> String {
        match ty {
            Scalar::Bool => self.copy(ty, &bits.to_string()),
            Scalar::F16 => self.copy(ty, &format!("{bits:#06x}")),
            Scalar::F32 => format!("0f{bits:08X}"),
            Scalar::F64 => format!("0d{bits:016X}"),
            _ => match ty.to_i128(bits) {
                small @ -0xffff..=0xffff => small.to_string(),
                _ => format!("{bits:#x}"),
            },
        }
    }

    fn operand(&mut self, value: Value) -> String {
        match (value, self.module.current(value)) {
            (_, Some(literal)) => {
                self.immediate(self.scalar(value), literal.scalars.as_ref().map_or(0, |bits| bits[0]))
            }
            (Value::Local(local), _) => self.locals[local].clone(),
            _ => unreachable!("a pointer is an address, not an operand"),
        }
    }

    fn in_register(&mut self, value: Value) -> String {
        let operand = self.operand(value);
        if operand.starts_with('%') { operand } else { self.copy(self.scalar(value), &operand) }
    }

    fn registers_for(&mut self, locals: &[Local]) -> Vec<String> {
        let fresh = locals.iter().map(|&local| {
            self.locals[local] = self.register(self.scalar(local.into()));
            self.locals[local].clone()
        });
        fresh.collect()
    }

    /// Moves all the values at once: one that is about to be overwritten is saved first.
    fn assign(&mut self, registers: &[String], values: &[Value]) {
        let mut sources = Vec::new();
        for (index, &value) in values.iter().enumerate() {
            let source = self.operand(value);
            sources.push(if registers[..index].contains(&source) {
                self.copy(self.scalar(value), &source)
            } else {
                source
            });
        }
        for ((register, source), &value) in
            registers.iter().zip(&sources).zip(values).filter(|((register, source), _)| register != source)
        {
            code!(self, "mov.{} {register}, {source}", untyped(self.scalar(value)));
        }
    }

    fn region(&mut self, region: &Region) {
        for inst in &region.insts {
            self.origins.push((self.code.len(), inst.span));
            match inst.op {
                Op::Block | Op::If | Op::Switch | Op::Loop => self.construct(inst),
                Op::Exit | Op::Continue => {
                    let (label, registers) =
                        self.targets[inst.label()][usize::from(inst.op == Op::Continue)].clone();
                    self.assign(&registers, &inst.operands);
                    code!(self, "bra {label}");
                }
                Op::Return => self.line("ret"),
                Op::Unreachable => self.line("trap"),
                _ => {
                    let before = self.code.len();
                    let (Some(register), Some(&result)) = (self.operation(inst), inst.results.first()) else {
                        continue;
                    };
                    self.locals[result] = register;
                    if let Some(name) =
                        self.body.locals[result].name.as_deref().filter(|_| self.code.len() > before)
                    {
                        self.code.pop();
                        let _ = writeln!(self.code, " // {}", identifier(name));
                    }
                }
            }
        }
    }

    fn construct(&mut self, inst: &Inst) {
        let end = self.label();
        self.targets[inst.label()][0] = (end.clone(), self.registers_for(&inst.results));
        if inst.op == Op::Loop {
            let (top, params) = (self.label(), self.registers_for(&inst.regions[0].params));
            self.assign(&params, &inst.operands);
            self.place(&top);
            self.targets[inst.label()][1] = (top, params);
        }
        // Each region but the last is passed over unless its test holds.
        for (index, region) in inst.regions.iter().enumerate() {
            let next = (index + 1 < inst.regions.len()).then(|| self.label());
            if let Some(next) = &next {
                let test = self.test(inst, index);
                code!(self, "@!{test} bra {next}");
            }
            self.region(region);
            self.origins.push((self.code.len(), inst.span));
            next.iter().for_each(|next| self.place(next));
        }
        self.place(&end);
    }

    fn test(&mut self, branch: &Inst, region: usize) -> String {
        let (ty, decider) = (self.scalar(branch.operands[0]), self.in_register(branch.operands[0]));
        let matches = branch.cases().get(region).into_iter().flatten().map(|&bits| {
            let number = self.immediate(ty, bits);
            self.compute(Scalar::Bool, &format!("setp.eq.{}", typed(ty)), &[&decider, &number])
        });
        let matches: Vec<String> = matches.collect();
        matches
            .into_iter()
            .reduce(|so_far, next| self.compute(Scalar::Bool, "or.pred", &[&so_far, &next]))
            .unwrap_or(decider)
    }
}
