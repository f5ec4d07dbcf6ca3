//! The PTX instruction for each primitive.
//!
//! Float arithmetic always names its rounding, since ptxas fuses a bare `mul` and `add`.

use sxir_grammar::{AXES, Effect, Imm, Inst, Op, Scalar, number};

use super::{Emitter, class, code, exact, memory, typed, untyped};

impl Emitter<'_> {
    /// Gives the register that holds the result, if there is one.
    pub(super) fn operation(&mut self, inst: &Inst) -> Option<String> {
        match inst.op {
            Op::Var => self.declare_local(inst),
            Op::At => self.follow_path(inst),
            Op::Pick | Op::Deref => self.locate(inst),
            Op::ArrayLength => return Some(self.array_length(inst)),
            op if op.accesses_memory() => return self.access(inst),
            Op::Barrier => self.line("barrier.sync 0"),
            Op::Fence => code!(self, "fence.acq_rel.{}", memory::scope(inst.sync())),
            Op::WarpBarrier => code!(self, "bar.warp.sync {}", self.operand(inst.operands[0])),
            op if op.effect() == Effect::Position => return Some(self.position(op, &inst.imm)),
            _ => return Some(self.primitive(inst)),
        }
        None
    }

    fn primitive(&mut self, inst: &Inst) -> String {
        let (ty, result) = (self.scalar(inst.operands[0]), self.scalar(inst.result()));
        let mut operands = vec![self.in_register(inst.operands[0])];
        operands.extend(inst.operands[1..].iter().map(|&operand| self.operand(operand)));
        let (t, bits) = (typed(ty), untyped(ty));
        let rounded = |opcode: &str, on_integers: &str| {
            format!("{opcode}{}.{t}", if ty.is_float() { ".rn" } else { on_integers })
        };
        let opcode = match inst.op {
            Op::Add => rounded("add", ""),
            Op::Sub => rounded("sub", ""),
            Op::Mul => rounded("mul", ".lo"),
            Op::Div => rounded("div", ""),
            Op::Fma => rounded("fma", ""),
            Op::Sqrt => rounded("sqrt", ""),
            Op::Rem => format!("rem.{t}"),
            Op::MulHigh => format!("mul.hi.{t}"),
            Op::Neg => format!("neg.{}", t.replace('u', "s")),
            Op::Abs => format!("abs.{t}"),
            Op::Min => format!("min.{t}"),
            Op::Max => format!("max.{t}"),
            Op::Floor => format!("cvt.rmi.{t}.{t}"),
            Op::Ceil => format!("cvt.rpi.{t}.{t}"),
            Op::Trunc => format!("cvt.rzi.{t}.{t}"),
            Op::RoundEven => format!("cvt.rni.{t}.{t}"),

            Op::Eq if ty == Scalar::Bool => {
                operands[0] = self.compute(ty, "not.pred", &[&operands[0]]);
                "xor.pred".to_owned()
            }
            Op::Ne if ty == Scalar::Bool => "xor.pred".to_owned(),
            Op::Eq => format!("setp.eq.{t}"),
            // A float's `ne` is false for a NaN.
            Op::Ne => format!("setp.{}.{t}", if ty.is_float() { "neu" } else { "ne" }),
            Op::Lt => format!("setp.lt.{t}"),
            Op::Le => format!("setp.le.{t}"),
            Op::Select if result == Scalar::Bool => {
                let chosen = self.copy(result, &operands[2]);
                code!(self, "@{} mov.pred {chosen}, {}", operands[0], operands[1]);
                return chosen;
            }
            Op::Select => {
                operands.rotate_left(1);
                format!("selp.{}", untyped(result))
            }

            Op::Not | Op::BitNot => format!("not.{bits}"),
            Op::BitAnd => format!("and.{bits}"),
            Op::BitOr => format!("or.{bits}"),
            Op::BitXor => format!("xor.{bits}"),
            Op::Shl | Op::Shr => {
                operands[1] = match self.module.known_index(inst.operands[1]) {
                    Some(count) => count.to_string(),
                    None => {
                        let count = self.in_register(inst.operands[1]);
                        self.convert(&count, ty, Scalar::U32)
                    }
                };
                if inst.op == Op::Shl { format!("shl.{bits}") } else { format!("shr.{t}") }
            }
            Op::BitCount => "popc.b32".to_owned(),
            Op::BitReverse => "brev.b32".to_owned(),
            Op::FindMsb => "bfind.u32".to_owned(),
            Op::FindLsb => {
                operands[0] = self.compute(ty, "brev.b32", &[&operands[0]]);
                "bfind.shiftamt.u32".to_owned()
            }

            Op::Convert => return self.convert(&operands[0], ty, result),
            Op::Bitcast if ty.is_integer() && result.is_integer() => {
                return self.convert(&operands[0], ty, result);
            }
            Op::Bitcast if result == Scalar::F16 => "cvt.u16.u32".to_owned(),
            Op::Bitcast if ty == Scalar::F16 => format!("cvt.{}.{}", typed(result), exact(result)),
            Op::Bitcast => format!("mov.b{}", ty.bits()),

            Op::WarpBallot => {
                operands.rotate_left(1);
                "vote.sync.ballot.b32".to_owned()
            }
            Op::WarpShuffle => {
                operands = vec![
                    self.in_register(inst.operands[1]),
                    operands.remove(2),
                    "31".to_owned(),
                    operands.remove(0),
                ];
                "shfl.sync.idx.b32".to_owned()
            }
            other => unreachable!("`{other}` is not a primitive, so it has been lowered"),
        };
        self.compute(result, &opcode, &[&operands.join(", ")])
    }

    pub(super) fn convert(&mut self, x: &str, from: Scalar, to: Scalar) -> String {
        let (f, t) = (typed(from), typed(to));
        let opcode = match (from, to) {
            _ if from == to => return x.to_owned(),
            (Scalar::Bool, _) => {
                let (one, zero) = (self.immediate(to, number::from_f64(to, 1.0)), self.immediate(to, 0));
                return self.compute(to, &format!("selp.{}", untyped(to)), &[&one, &zero, x]);
            }
            (_, Scalar::Bool) => {
                let zero = self.immediate(from, 0);
                return self.compute(
                    to,
                    &format!("setp.{}.{f}", if from.is_float() { "neu" } else { "ne" }),
                    &[x, &zero],
                );
            }
            _ if from.is_float() && to.is_integer() => format!("cvt.rzi.{t}.{f}"),
            _ if from.is_float() && from.bits() < to.bits() => format!("cvt.{t}.{f}"),
            _ if to.is_float() => format!("cvt.rn.{t}.{f}"),
            // The low bits are extended again, as the new type's sign says.
            _ if to.bits() < 32 => {
                let word = self.convert(x, from, Scalar::U32);
                return self.compute(to, &format!("cvt.{t}.{}", exact(to)), &[&word]);
            }
            _ if class(from) == class(to) => return x.to_owned(),
            _ => format!("cvt.{t}.{f}"),
        };
        self.compute(to, &opcode, &[x])
    }

    fn position(&mut self, op: Op, imm: &Imm) -> String {
        let axis = if let Imm::Axis(axis) = imm { usize::from(*axis) } else { 0 };
        let special = |register: &str| format!("%{register}.{}", AXES[axis]);
        let source = match op {
            Op::LocalId => special("tid"),
            Op::WorkgroupId => special("ctaid"),
            Op::WorkgroupCount => special("nctaid"),
            Op::WorkgroupSize => self.size[axis].to_string(),
            Op::LaneId => "%laneid".to_owned(),
            Op::SubgroupSize => "32".to_owned(),
            Op::SubgroupCount => self.size.iter().product::<u32>().div_ceil(32).to_string(),
            Op::GlobalId => {
                let (group, local) = (self.position(Op::WorkgroupId, imm), self.position(Op::LocalId, imm));
                return self.compute(
                    Scalar::U32,
                    "mad.lo.u32",
                    &[&group, &self.size[axis].to_string(), &local],
                );
            }
            Op::LocalIndex => {
                let [x, y, z] = [0, 1, 2].map(|axis| self.position(Op::LocalId, &Imm::Axis(axis)));
                let row = self.compute(Scalar::U32, "mad.lo.u32", &[&z, &self.size[1].to_string(), &y]);
                return self.compute(Scalar::U32, "mad.lo.u32", &[&row, &self.size[0].to_string(), &x]);
            }
            // `%warpid` may change as a warp is rescheduled.
            Op::SubgroupId => {
                let index = self.position(Op::LocalIndex, imm);
                return self.compute(Scalar::U32, "shr.u32", &[&index, "5"]);
            }
            other => unreachable!("`{other}` has been expanded"),
        };
        self.compute(Scalar::U32, "mov.u32", &[&source])
    }
}
