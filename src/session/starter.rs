//! Steps to start from, written from a kernel's interface. They run as they are, and show where each field lies.

use std::fmt::Write;
use std::path::Path;

use sxir_grammar::print::type_text;
use sxir_grammar::syntax::{self, Doc};
use sxir_grammar::{Diagnostic, Dim, GlobalId, Handle, Layout, Module, Op, Pointer, SourceId, Ty, number};

use super::Session;
use super::store::Slot;
use crate::check::supplied;

impl Session {
    /// All that has been evaluated, and then those steps, as the text of a file in `folder`.
    pub fn starter(&self, folder: &Path) -> Result<String, Diagnostic> {
        Ok(format!("{}\n{}", self.text(folder)?, self.starter_steps()?))
    }

    pub(super) fn starter_steps(&self) -> Result<String, Diagnostic> {
        let module = self.module();
        let Some(kernel) = module.kernels().next() else {
            let error = Diagnostic::new("there is no compute kernel to write steps for");
            return Err(if module.entries().next().is_some() { error.unsupported() } else { error });
        };
        let (mut text, size) = (String::new(), module.workgroup_size(kernel));
        for constant in module.constants.values() {
            let literal = module.literal(constant.value);
            if let (Some(id), Some(ty), Some(bits)) =
                (constant.spec_id, literal.ty.scalar(), &literal.scalars)
            {
                let _ = writeln!(
                    text,
                    "(specialize {} {}) ; {ty}, id {id}",
                    constant.name,
                    number::format(ty, bits[0])
                );
            }
        }
        let mut outputs = String::new();
        for global in supplied(module, kernel, self.original().as_deref()) {
            let pointer = module.global_pointer(global);
            let _ = writeln!(text, "\n;; {}", heading(module, global));
            for slot in self.state.data.slots(module, global) {
                text += &fill(module, slot, size);
                outputs.extend(pointer.is_writable().then(|| format!("(show {})\n", slot.written(module))));
            }
        }
        if module.reaches(kernel, |inst| inst.op == Op::Deref) {
            text += "\n;; The kernel follows addresses. Make their buffers with `(memory NAME TYPE values...)`, before the\n\
                     ;; steps above, and give each address there as `(address-of NAME)`.\n";
        }
        let [x, y, z] = size;
        let _ = write!(
            text,
            "\n(run {} :groups (1 1 1)) ; each of {x}×{y}×{z} invocations\n{outputs}",
            module.funcs[kernel].name
        );
        syntax::format(text.trim_start(), SourceId::default())
    }
}

fn heading(module: &Module, id: GlobalId) -> String {
    let (global, pointer) = (&module.globals[id], module.global_pointer(id));
    let kind = match pointer.handle() {
        Some(_) => type_text(module, pointer.pointee),
        None => format!(
            "{}{}",
            if pointer.read_only && pointer.space == sxir_grammar::Space::Buffer { "read-only " } else { "" },
            pointer.space
        ),
    };
    let place = global
        .binding
        .map_or(String::new(), |binding| format!(" at set {}, binding {}", binding.set, binding.index));
    format!("{}: {kind}{place}", global.name)
}

/// Steps that give a slot zeros: an element or a texel for each invocation of one workgroup.
fn fill(module: &Module, slot: Slot, size: [u32; 3]) -> String {
    let (Pointer { pointee, layout, .. }, name) = (module.global_pointer(slot.global), slot.written(module));
    let (handle, lanes) = (module.global_pointer(slot.global).handle(), size.iter().product::<u32>());
    let mut text = String::new();
    match (handle, pointee) {
        (Some(Handle::Image(image)), _) => {
            let lengths = if image.dim == Dim::Cube { [size[0]; 3] } else { size };
            let lengths = Doc::list(lengths[..image.axes().into()].iter().map(Doc::word).collect());
            let _ = writeln!(
                text,
                "(texels {name} :size {}) ; or (texels {name} (file \"{}.png\"))",
                lengths.one_line(),
                module.globals[slot.global].name
            );
        }
        (Some(Handle::Sampler), _) => {}
        (None, Ty::Struct(id)) => {
            let _ = writeln!(text, "(data {name}");
            for ((field, _), member) in module.structs[id].fields.iter().zip(module.fields(pointee, layout)) {
                let values = Some(zeros(module, member.ty, lanes))
                    .filter(|_| module.contains(member.ty, &|ty| ty.scalar().is_some()));
                let values = values.map_or(String::new(), |values| format!("(:{field} {values})"));
                let _ = writeln!(
                    text,
                    "{values} ; at byte {}: {}",
                    member.offset,
                    describe(module, member.ty, member.layout)
                );
            }
            text += ")\n";
        }
        (None, _) => {
            let _ = writeln!(
                text,
                "(data {name} {}) ; {}",
                zeros(module, pointee, lanes),
                describe(module, pointee, layout)
            );
        }
    }
    if module.global_pointer(slot.global).has_sampler() {
        let _ = writeln!(text, "(sampling {name} :filter nearest :wrap repeat)");
    }
    text
}

fn zeros(module: &Module, ty: Ty, lanes: u32) -> String {
    match ty {
        Ty::Scalar(scalar) => number::format(scalar, 0),
        Ty::Array(id) if module.is_runtime_array(ty) => {
            format!("(zeros {})", u64::from(lanes) * module.scalar_count(module.array(id).element))
        }
        _ => format!("(zeros {})", module.scalar_count(ty)),
    }
}

/// A type, with the strides and offsets inside it.
fn describe(module: &Module, ty: Ty, layout: Layout) -> String {
    let inside = match ty {
        Ty::Struct(id) => {
            let fields = module.structs[id].fields.iter().zip(module.fields(ty, layout));
            let fields = fields.map(|((name, _), field)| {
                format!("{name} at +{}: {}", field.offset, describe(module, field.ty, field.layout))
            });
            format!(" {{{}}}", Vec::from_iter(fields).join(", "))
        }
        Ty::Array(_) | Ty::Matrix(..) => {
            let second = module.member(ty, layout, 1);
            let each = matches!(module.innermost(second.ty), Ty::Struct(_))
                .then(|| format!(", each {}", describe(module, second.ty, second.layout)));
            format!(", stride {}{}", second.offset, each.unwrap_or_default())
        }
        _ => String::new(),
    };
    type_text(module, ty) + &inside
}
