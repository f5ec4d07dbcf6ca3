//! An expression outside any function. It becomes a kernel of one invocation that stores its values, so it
//! runs, and is checked, on any device just as a kernel is.

use std::sync::Arc;

use sxir_grammar::syntax::Form;
use sxir_grammar::{
    Binding, Body, Builder, Diagnostic, Entry, Func, FuncId, Global, GlobalId, Imm, Layout, Length, Module,
    Op, Pointer, Scalar, Shape, Space, Stage, Struct, Ty, Value, limits, print, read, verify,
};
use sxir_interp::Buffer;
use sxir_passes::keep_only;

use super::Errors;

/// A module whose one kernel evaluates an expression.
pub(super) struct Expression {
    pub module: Arc<Module>,
    pub kernel: FuncId,
    /// The buffer that takes the scalars of its values: an array for each type of them. It is the last global.
    pub result: Option<GlobalId>,
    types: Vec<Ty>,
}

/// One of an expression's values, laid out by itself.
pub(super) struct Evaluated {
    pub ty: String,
    pub shape: Shape,
    pub buffer: Buffer,
}

/// No buffer can hold a bool.
fn stored(scalar: Scalar) -> Scalar {
    if scalar == Scalar::Bool { Scalar::U32 } else { scalar }
}

/// Gives each scalar its place in the result buffer: a field, and an index there.
#[derive(Default)]
struct Places(Vec<(Scalar, u32)>);

impl Places {
    fn next(&mut self, scalar: Scalar) -> [u32; 2] {
        let field = self.0.iter().position(|&(ty, _)| ty == stored(scalar)).unwrap_or_else(|| {
            self.0.push((stored(scalar), 0));
            self.0.len() - 1
        });
        self.0[field].1 += 1;
        [field as u32, self.0[field].1 - 1]
    }
}

impl Expression {
    pub fn read(module: &Module, form: &Form) -> Result<Self, Errors> {
        let mut module = module.clone();
        // The module's own warnings have been shown, so only the expression's are kept.
        module.reader_warnings.clear();
        let func = read::expression(&mut module, &[], form)?;
        Self::of(module, func)
    }

    /// The results of a function that has no parameters.
    pub fn of(mut module: Module, func: FuncId) -> Result<Self, Errors> {
        module.funcs[func].name = "<expression>".to_owned();
        let types = module.funcs[func].results.clone();
        if types.iter().any(|ty| ty.is_pointer()) {
            return Err(Diagnostic::new("this is a pointer, which has no value to show")
                .note("`load` reads through it")
                .into());
        }
        if types.iter().map(|&ty| module.scalar_count(ty)).sum::<u64>() > limits::VALUE_SCALARS {
            return Err(
                Diagnostic::new(format!("this gives more than {} scalars", limits::VALUE_SCALARS)).into()
            );
        }
        let result = (!types.is_empty()).then(|| add_result(&mut module, func));
        let kernel = add_kernel(&mut module, func, result);
        keep_only(&mut module, &[kernel]);
        verify(&module)?;
        let kernel = module.kernels().next().expect("the kernel is kept");
        Ok(Self { module: Arc::new(module), kernel, result, types })
    }

    /// Whether it calls any of the module's functions.
    pub fn calls(&self) -> bool {
        self.module.funcs.len() > 2
    }

    /// A result buffer for the kernel to fill.
    pub fn empty_result(&self) -> Option<Buffer> {
        Some(zeroed(&Shape::of_buffer(&self.module, self.result?, 0)))
    }

    /// The values that a result buffer holds.
    pub fn values(&self, result: &Buffer) -> Vec<Evaluated> {
        let (module, mut places) = (&self.module, Places::default());
        let whole = self.result.map(|global| module.global_pointer(global));
        let arrays =
            Vec::from_iter(whole.iter().flat_map(|whole| module.fields(whole.pointee, whole.layout)));
        let values = self.types.iter().map(|&ty| {
            let shape = Shape::of(module, ty, Layout::Scalar, 0);
            let mut buffer = zeroed(&shape);
            shape.each(|scalar, offset| {
                let [field, index] = places.next(scalar);
                let from = arrays[field as usize].offset as usize + (index * scalar.bytes()) as usize;
                buffer.set(scalar, offset, result.get(stored(scalar), from));
            });
            Evaluated { ty: print::type_text(module, ty), shape, buffer }
        });
        values.collect()
    }
}

fn zeroed(shape: &Shape) -> Buffer {
    Buffer::zeroed(shape.size().next_multiple_of(4) as usize).expect("a value is small")
}

fn add_result(module: &mut Module, func: FuncId) -> GlobalId {
    let (span, mut places) = (module.funcs[func].span, Places::default());
    for scalar in module.funcs[func].results.iter().flat_map(|&ty| module.scalars(ty)) {
        places.next(scalar);
    }
    let fields = places
        .0
        .iter()
        .map(|&(ty, count)| (ty.to_string(), module.array_ty(ty.into(), Length::Fixed(count))))
        .collect();
    let pointee = Ty::Struct(module.structs.push(Struct { name: "<values>".to_owned(), fields, span }));
    let ty = module.pointer_ty(Pointer::new(Space::Buffer, pointee));
    let taken = Vec::from_iter(module.globals.values().filter_map(|global| global.binding));
    let binding = (0..).map(|index| Binding { set: 0, index }).find(|binding| !taken.contains(binding));
    module.globals.push(Global { binding, ..Global::new("<value>", ty, span) })
}

fn add_kernel(module: &mut Module, func: FuncId, result: Option<GlobalId>) -> FuncId {
    let (span, mut places) = (module.funcs[func].span, Places::default());
    let mut b = Builder { span, ..Builder::new(module, Body::default()) };
    let values = b.inst(Op::Call, Imm::Func(func), &[]);
    for scalar in Vec::from_iter(values.into_iter().flat_map(|value| b.split(value))) {
        let (ty, result) =
            (b.scalar(scalar), Value::Global(result.expect("there is a buffer for any value")));
        let ([field, index], value) =
            (places.next(ty).map(|step| b.index(step)), b.typed(Op::Convert, stored(ty), &[scalar]));
        let place = b.op(Op::At, &[result, field, index]);
        b.store(place, value);
    }
    b.inst(Op::Return, Imm::None, &[]);
    let (body, entry) = (b.finish(), Some(Entry::new(Stage::Compute)));
    module.funcs.push(Func { name: "<evaluate>".to_owned(), entry, body, span, ..Func::default() })
}

/// Several values as one, for `expect`.
pub(super) fn together(mut values: Vec<Evaluated>) -> (Shape, Buffer) {
    if let [_] = values[..] {
        let only = values.remove(0);
        return (only.shape, only.buffer);
    }
    let (mut fields, mut bytes) = (Vec::new(), Vec::new());
    for (index, value) in values.into_iter().enumerate() {
        bytes.resize(bytes.len().next_multiple_of(8), 0);
        fields.push((index.to_string(), bytes.len() as u64, value.shape));
        bytes.extend(value.buffer.bytes());
    }
    (Shape::Struct(fields), Buffer::from(&bytes[..]))
}
