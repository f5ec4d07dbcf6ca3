//! Parameters, variables, addresses and accesses.

use std::fmt::Write;

use sxir_grammar::{Diagnostic, FuncId, Imm, Inst, Op, Order, Pointer, Scalar, Scope, Space, Sync, Value};

use super::{Emitter, Parameter, code, exact, identifier, typed};

const MOST_SHARED_BYTES: u64 = 48 << 10;

/// A pointer: a register and an offset, in the state space that its type implies.
#[derive(Clone)]
pub(super) struct Address {
    base: String,
    offset: u64,
    /// The register with the size of the buffer that it is in, if that has a runtime array.
    buffer_size: Option<String>,
    is_volatile: bool,
}

fn state_space(space: Space) -> &'static str {
    match space {
        Space::Buffer | Space::Uniform | Space::PushConstant | Space::Physical => "global",
        Space::Workgroup => "shared",
        Space::Private | Space::Local => "local",
        Space::Input | Space::Output | Space::Handle | Space::Texel => {
            unreachable!("no kernel has {space} memory here")
        }
    }
}

/// A subgroup has no scope of its own.
pub(super) fn scope(sync: Sync) -> &'static str {
    if sync.scope == Scope::Device { "gpu" } else { "cta" }
}

impl Emitter<'_> {
    /// Finds each global's address, and gives the kernel's parameters with their declarations.
    pub(super) fn globals(&mut self, kernel: FuncId) -> Result<Vec<(Parameter, String)>, Diagnostic> {
        let module = self.module;
        let (mut parameters, mut shared_bytes) = (Vec::new(), 0u64);
        for (index, id) in module.globals_used(kernel).into_iter().enumerate() {
            let (global, pointer) = (&module.globals[id], module.global_pointer(id));
            let name = format!("g{index}_{}", identifier(&global.name));
            if !pointer.space.is_host() {
                shared_bytes =
                    shared_bytes.next_multiple_of(8) + self.variable(Value::Global(id), pointer, &name);
                if shared_bytes > MOST_SHARED_BYTES {
                    let message = format!(
                        "this makes {shared_bytes} bytes of workgroup memory; CUDA allows {MOST_SHARED_BYTES}"
                    );
                    return Err(Diagnostic::at(global.span, message).unsupported());
                }
                continue;
            }
            let parameter =
                if pointer.count.is_some() { Parameter::Table(id) } else { Parameter::Address(id) };
            parameters.push((parameter, format!(".param .u64 {name}")));
            let generic = self.compute(Scalar::U64, "ld.param.u64", &[&format!("[{name}]")]);
            let base = self.compute(Scalar::U64, "cvta.to.global.u64", &[&generic]);
            let buffer_size = (pointer.count.is_none()
                && module.contains(pointer.pointee, &|ty| module.is_runtime_array(ty)))
            .then(|| {
                parameters.push((Parameter::Size(id), format!(".param .u32 {name}_size")));
                self.compute(Scalar::U32, "ld.param.u32", &[&format!("[{name}_size]")])
            });
            self.addresses.insert(
                Value::Global(id),
                Address { base, offset: 0, buffer_size, is_volatile: global.volatile },
            );
        }
        Ok(parameters)
    }

    /// Declares shared or local memory, and gives its size.
    fn variable(&mut self, value: Value, pointer: Pointer, name: &str) -> u64 {
        let size = self.module.size(pointer.pointee, pointer.layout).max(1);
        let is_volatile = matches!(value, Value::Global(id) if self.module.globals[id].volatile);
        let _ = writeln!(self.declarations, "  .{} .align 8 .b8 {name}[{size}];", state_space(pointer.space));
        let base = self.compute(Scalar::U64, "mov.u64", &[name]);
        self.addresses.insert(value, Address { base, offset: 0, buffer_size: None, is_volatile });
        size
    }

    pub(super) fn declare_local(&mut self, inst: &Inst) {
        let name = self.body.locals[inst.results[0]].name.as_deref().unwrap_or_default();
        let name = format!("v{}_{}", self.addresses.len(), identifier(name));
        self.local_bytes +=
            self.variable(inst.result(), self.module.pointer_of(self.body, inst.result()), &name);
    }

    pub(super) fn follow_path(&mut self, inst: &Inst) {
        let module = self.module;
        let mut address = self.addresses[&inst.operands[0]].clone();
        let mut pointer = module.pointer_of(self.body, inst.operands[0]);
        for &index in &inst.operands[1..] {
            let near = module
                .known_index(index)
                .map(|known| module.member(pointer.pointee, pointer.layout, known).offset);
            if let Some(offset) =
                near.filter(|&offset| offset.saturating_add(address.offset) <= i32::MAX as u64)
            {
                address.offset += offset;
            } else {
                address.base =
                    self.advance(&address.base, index, module.stride(pointer.pointee, pointer.layout));
            }
            pointer = module.follow(pointer, &[index]);
        }
        self.addresses.insert(inst.result(), address);
    }

    /// Only from an address can an index be negative and still lead somewhere.
    fn advance(&mut self, base: &str, index: Value, stride: u64) -> String {
        let opcode = match self.scalar(index) {
            Scalar::I64 | Scalar::U64 => "mad.lo.u64",
            ty if ty.is_signed() && stride <= i32::MAX as u64 => "mad.wide.s32",
            _ => "mad.wide.u32",
        };
        let index = self.in_register(index);
        self.compute(Scalar::U64, opcode, &[&index, &stride.to_string(), base])
    }

    /// A `pick` or a `deref`.
    pub(super) fn locate(&mut self, inst: &Inst) {
        let (generic, buffer_size, is_volatile) = if let Imm::Deref(_, is_volatile) = inst.imm {
            (self.in_register(inst.operands[0]), None, is_volatile)
        } else {
            let table = self.addresses[&inst.operands[0]].clone();
            let entry = self.advance(&table.base, inst.operands[1], 16);
            let generic = self.compute(Scalar::U64, "ld.global.u64", &[&format!("[{entry}]")]);
            (
                generic,
                Some(self.compute(Scalar::U32, "ld.global.u32", &[&format!("[{entry}+8]")])),
                table.is_volatile,
            )
        };
        let base = self.compute(Scalar::U64, "cvta.to.global.u64", &[&generic]);
        self.addresses.insert(inst.result(), Address { base, offset: 0, buffer_size, is_volatile });
    }

    pub(super) fn array_length(&mut self, inst: &Inst) -> String {
        let (address, pointer) =
            (self.addresses[&inst.operands[0]].clone(), self.module.pointer_of(self.body, inst.operands[0]));
        let mut bytes = address.buffer_size.expect("a buffer with a runtime array comes with its size");
        if address.offset != 0 {
            bytes = self.compute(Scalar::U32, "sub.u32", &[&bytes, &address.offset.to_string()]);
        }
        self.compute(
            Scalar::U32,
            "div.u32",
            &[&bytes, &self.module.stride(pointer.pointee, pointer.layout).to_string()],
        )
    }

    /// A load, a store or an atomic.
    pub(super) fn access(&mut self, inst: &Inst) -> Option<String> {
        let pointer = self.module.pointer_of(self.body, inst.operands[0]);
        let ty = pointer.pointee.scalar().expect("every access is to a scalar");
        let place = match &self.addresses[&inst.operands[0]] {
            Address { base, offset: 0, .. } => format!("[{base}]"),
            Address { base, offset, .. } => format!("[{base}+{offset}]"),
        };
        let mut values: Vec<String> =
            inst.operands[1..].iter().map(|&value| self.in_register(value)).collect();
        let mut qualifiers = state_space(pointer.space).to_owned();
        if !matches!(inst.op, Op::Load | Op::Store) {
            let order = match inst.sync().order {
                Order::AcquireRelease => "acq_rel".to_owned(),
                order => order.to_string(),
            };
            qualifiers = format!("{order}.{}.{qualifiers}", scope(inst.sync()));
        } else if self.addresses[&inst.operands[0]].is_volatile {
            qualifiers = format!("volatile.{qualifiers}");
        }
        // A bool is kept as a word.
        let (held, stored) = match ty {
            Scalar::Bool => (Scalar::U32, "u32".to_owned()),
            Scalar::F16 => (ty, "b16".to_owned()),
            _ => (ty, exact(ty)),
        };
        let bits = format!("b{}", ty.bits());
        let operation = match inst.op {
            Op::Load | Op::AtomicLoad => {
                let loaded = self.compute(held, &format!("ld.{qualifiers}.{stored}"), &[&place]);
                return Some(self.convert(&loaded, held, ty));
            }
            Op::Store | Op::AtomicStore => {
                let value = self.convert(&values[0], ty, held);
                code!(self, "st.{qualifiers}.{stored} {place}, {value}");
                return None;
            }
            Op::AtomicExchange => format!("exch.{bits}"),
            Op::AtomicCompareExchange => format!("cas.{bits}"),
            Op::AtomicAdd if ty.is_float() => format!("add.{stored}"),
            Op::AtomicAdd => format!("add.u{}", ty.bits()),
            Op::AtomicSub => {
                values[0] = self.compute(ty, &format!("neg.s{}", ty.bits()), &[&values[0]]);
                format!("add.u{}", ty.bits())
            }
            Op::AtomicMin => format!("min.{}", typed(ty)),
            Op::AtomicMax => format!("max.{}", typed(ty)),
            Op::AtomicAnd => format!("and.{bits}"),
            Op::AtomicOr => format!("or.{bits}"),
            Op::AtomicXor => format!("xor.{bits}"),
            other => unreachable!("`{other}` is not an access"),
        };
        Some(self.compute(ty, &format!("atom.{qualifiers}.{operation}"), &[&place, &values.join(", ")]))
    }
}
