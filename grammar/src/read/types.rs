//! Types, layouts and composite literals.

use super::{Namespace, Read, Scope, Syntax};
use crate::syntax::{Args, Form};
use crate::{
    Diagnostic, Explicit, Handle, Image, Layout, Length, Literal, LiteralId, Module, Pointer, Scalar, Space,
    TexelFormat, Ty, Usage, Value, Word, closest, count, limits,
};

pub const TYPES: &[Syntax] = &[
    Syntax { usage: "(vec LENGTH SCALAR)", summary: "2 to 4 components." },
    Syntax { usage: "(mat COLUMNS ROWS FLOAT)", summary: "2 to 4 columns, each a vector." },
    Syntax {
        usage: "(array TYPE [LENGTH])",
        summary: "Elements: so many, or with no length as many as its buffer holds.",
    },
    Syntax {
        usage: "(ptr SPACE TYPE [:read-only] [:count N] [:layout LAYOUT])",
        summary: "A pointer, for a parameter. The space is `local`, `physical` or the word that defines a global.",
    },
    Syntax {
        usage: "(image DIM FORMAT [:arrayed] [:multisampled] [:count N])",
        summary: "An image, for a parameter.",
    },
    Syntax {
        usage: "(texture DIM SCALAR [:arrayed] [:multisampled] [:combined] [:count N])",
        summary: "A texture, for a parameter.",
    },
    Syntax { usage: "(sampler [:count N])", summary: "A sampler, for a parameter." },
];

impl<'f> Scope<'f> {
    pub(super) fn is_type(&self, form: &'f Form) -> bool {
        let is_struct = |name| {
            let key = (Namespace::Type, name);
            self.structs.contains_key(name) || self.pending.contains_key(&key) || self.broken.contains(&key)
        };
        form.head().is_some_and(|head| Syntax::find(TYPES, head).is_some())
            || form.as_symbol().is_some_and(|name| Scalar::from_word(name).is_some() || is_struct(name))
    }

    pub(super) fn ty(&mut self, module: &mut Module, form: &'f Form) -> Read<Ty> {
        if let Some(name) = form.as_symbol() {
            return self.named_type(module, name, form);
        }
        let head = form.head().unwrap_or_default();
        let unknown = || form.unwanted("a type").suggest(head, TYPES.iter().map(Syntax::head));
        let mut args = Args::new(form, Syntax::find(TYPES, head).ok_or_else(unknown)?)?;
        let ty = match head {
            "vec" => Ty::Vector(dimension(args.next("a length")?)?, scalar(&mut args)?),
            "mat" => {
                let (columns, rows) =
                    (dimension(args.next("its columns")?)?, dimension(args.next("its rows")?)?);
                match scalar(&mut args)? {
                    float if float.is_float() => Ty::Matrix(columns, rows, float),
                    _ => return Err(form.tail()[2].unwanted("a float type").into()),
                }
            }
            "array" => {
                let element = self.ty(module, args.next("a type")?)?;
                let length =
                    args.optional().map_or(Ok(Length::Runtime), |length| self.length(module, length))?;
                let ty = module.array_ty(element, length);
                within_limits(module, ty, form).map(|()| ty)?
            }
            _ => {
                let mut pointer = if head == "ptr" {
                    let space = args.next("a space")?;
                    let word = Some(space.word("a kind of memory")?).filter(|&word| word != Space::Handle);
                    let space = word.ok_or_else(|| space.unwanted("a kind of memory"))?;
                    Pointer::new(space, self.ty(module, args.next("a type")?)?)
                } else {
                    Pointer::to_handle(handle(form, &mut args)?)
                };
                self.pointer_options(module, &mut pointer, &args)?;
                module.pointer_ty(pointer)
            }
        };
        args.end()?;
        Ok(ty)
    }

    fn named_type(&mut self, module: &mut Module, name: &'f str, form: &Form) -> Read<Ty> {
        if let Some(scalar) = Scalar::from_word(name) {
            return Ok(scalar.into());
        }
        self.resolve(module, (Namespace::Type, name), form)?;
        if let Some(&id) = self.structs.get(name) {
            return Ok(Ty::Struct(id));
        }
        let error = Diagnostic::at(form.span, format!("no type is named `{name}`"));
        let from_glsl =
            [("float", "f32"), ("double", "f64"), ("half", "f16"), ("int", "i32"), ("uint", "u32")];
        let ours = Scalar::words().map(|word| word as &str).chain(self.structs.keys().map(|name| &**name));
        let meant =
            match (closest(name, ours.chain(from_glsl.map(|(glsl, _)| glsl))), name.strip_prefix("vec")) {
                (_, Some(length @ ("2" | "3" | "4"))) => format!("(vec {length} f32)"),
                (Some(near), _) => from_glsl
                    .iter()
                    .find(|&&(glsl, _)| glsl == near)
                    .map_or(near, |&(_, ours)| ours)
                    .to_owned(),
                _ => return Err(error.into()),
            };
        Err(error.note(format!("did you mean `{meant}`?")).into())
    }

    pub(super) fn pointer_options(
        &mut self,
        module: &mut Module,
        pointer: &mut Pointer,
        args: &Args<'f>,
    ) -> Read<()> {
        let space = pointer.space;
        let laid_out = args.option("layout").or(args.option("read-only")).filter(|_| !space.has_layout());
        if let Some(option) = laid_out.or(args.option("count").filter(|_| !space.has_binding())) {
            return Err(
                Diagnostic::at(option.span, format!("{space} memory does not take this option")).into()
            );
        }
        pointer.read_only |= args.flag("read-only");
        if let Some(form) = args.option("layout") {
            pointer.layout = layout(module, pointer.pointee, form)?;
        }
        if let Some(count) = args.option("count") {
            let is_open = count.as_symbol() == Some("*");
            pointer.count = Some(if is_open { Length::Runtime } else { self.length(module, count)? });
        }
        Ok(())
    }

    /// A positive number, or a constant that is one.
    pub(super) fn length(&mut self, module: &mut Module, form: &'f Form) -> Read<Length> {
        const WANTED: &str = "a length of at least 1";
        let length = match form.as_symbol() {
            None => form.u32()?,
            Some(name) => {
                self.resolve(module, (Namespace::Value, name), form)?;
                let Some(&value @ Value::Constant(id)) = self.values.get(name) else {
                    let constants = module.constants.values().map(|constant| &*constant.name);
                    return Err(form.unwanted("a number or a constant").suggest(name, constants).into());
                };
                if !matches!(module.literal(module.constants[id].value).ty, Ty::U32 | Ty::I32) {
                    return Err(form.unwanted("a constant of type u32 or i32").into());
                }
                let Some(known) = module.known_index(value) else { return Ok(Length::Spec(id)) };
                known
            }
        };
        if (1..=i32::MAX as u32).contains(&length) {
            Ok(Length::Fixed(length))
        } else {
            Err(form.unwanted(WANTED).into())
        }
    }
}

fn dimension(form: &Form) -> Result<u8, Diagnostic> {
    form.u32()
        .ok()
        .filter(|size| (2..=4).contains(size))
        .map(|size| size as u8)
        .ok_or_else(|| form.unwanted("2, 3 or 4"))
}

fn scalar(args: &mut Args) -> Result<Scalar, Diagnostic> {
    args.next("a scalar type")?.word("a scalar type")
}

pub(super) fn too_deep(form: &Form) -> Diagnostic {
    Diagnostic::at(form.span, format!("types nest more than {} deep here", limits::TYPE_DEPTH))
}

/// Everything else walks types recursively, so each new array or struct is measured once, here.
pub(super) fn within_limits(module: &Module, ty: Ty, form: &Form) -> Result<(), Diagnostic> {
    let mut fields = 0;
    let mut stack = vec![(ty, 0)];
    while let Some((ty, depth)) = stack.pop() {
        match ty {
            _ if depth > limits::TYPE_DEPTH => return Err(too_deep(form)),
            Ty::Pointer(_) | Ty::Handle(_) => {
                return Err(Diagnostic::at(form.span, "an array or struct cannot hold a pointer"));
            }
            Ty::Array(id) => stack.push((module.array(id).element, depth + 1)),
            Ty::Struct(id) => {
                fields += module.structs[id].fields.len();
                stack.extend(module.member_tys(ty).map(|field| (field, depth + 1)));
            }
            Ty::Scalar(_) | Ty::Vector(..) | Ty::Matrix(..) => {}
        }
        if fields > limits::STRUCT_FIELDS {
            return Err(Diagnostic::at(
                form.span,
                format!("this has more than {} fields in all", limits::STRUCT_FIELDS),
            ));
        }
    }
    Ok(())
}

/// The kind of image or sampler that a type or a definition names.
pub(super) fn handle(form: &Form, args: &mut Args) -> Result<Handle, Diagnostic> {
    let usage = match form.head() {
        Some("sampler") => return Ok(Handle::Sampler),
        Some("image") => Usage::Storage,
        _ if args.flag("combined") => Usage::Combined,
        _ => Usage::Texture,
    };
    let dim = args.next("its dimensions")?.word("a kind of image")?;
    let texel = args.next("the format or the scalar type of its texels")?;
    let (scalar, format) = match texel.word("a scalar type") {
        Err(_) if usage == Usage::Storage => texel
            .word("a format or a scalar type")
            .map(|format: TexelFormat| (format.scalar(), Some(format)))?,
        scalar => (scalar?, None),
    };
    let (arrayed, multisampled) = (args.flag("arrayed"), args.flag("multisampled"));
    Ok(Handle::Image(Image { usage, dim, scalar, format, arrayed, multisampled }))
}

pub(super) fn layout(module: &mut Module, ty: Ty, form: &Form) -> Result<Layout, Diagnostic> {
    if let Some(&(_, rule)) = Layout::RULES.iter().find(|(name, _)| Some(*name) == form.as_symbol()) {
        return Ok(rule);
    }
    let explicit = match (form.head(), form.tail(), ty) {
        (Some("offsets"), fields, Ty::Struct(id)) => {
            let wanted = module.structs[id].fields.len();
            if fields.len() != wanted {
                return Err(Diagnostic::at(
                    form.span,
                    format!("found {}, wanted {wanted}", count(fields.len(), "offset")),
                ));
            }
            let types: Vec<Ty> = module.member_tys(ty).collect();
            let offsets = fields.iter().zip(types).map(|(field, ty)| match field.as_list() {
                None => Ok((field.u32()?, Layout::Scalar)),
                Some([offset, inner]) => Ok((offset.u32()?, layout(module, ty, inner)?)),
                Some(_) => Err(field.unwanted("`OFFSET` or `(OFFSET LAYOUT)`")),
            });
            Explicit::Offsets(offsets.collect::<Result<_, _>>()?)
        }
        (Some("stride"), [stride], Ty::Array(_) | Ty::Matrix(..) | Ty::Vector(..)) => {
            Explicit::Stride(stride.u32()?, Layout::Scalar)
        }
        (Some("stride"), [stride, inner], Ty::Array(id)) => {
            Explicit::Stride(stride.u32()?, layout(module, module.array(id).element, inner)?)
        }
        (Some("row-major"), [stride], Ty::Matrix(_, _, scalar)) => Explicit::Stride(
            scalar.bytes(),
            module.explicit_layout(Explicit::Stride(stride.u32()?, Layout::Scalar)),
        ),
        _ => {
            let spelt = match ty {
                Ty::Struct(_) => ", or `(offsets N (N LAYOUT)...)`",
                Ty::Array(_) => ", or `(stride N [LAYOUT])`",
                Ty::Matrix(..) => ", `(stride N)` or `(row-major N)`",
                _ => "",
            };
            let error = form.unwanted(&format!("a layout for {}", module.describe(ty)));
            return Err(error.note(format!("write `std140`, `std430`, `scalar`{spelt}")));
        }
    };
    Ok(module.explicit_layout(explicit))
}

/// A literal from its scalars, which may be grouped in lists at will. A lone one stands for them all.
pub(super) fn literal(
    module: &mut Module,
    ty: Ty,
    items: &[&Form],
    whole: &Form,
) -> Result<LiteralId, Diagnostic> {
    fn flatten<'f>(form: &'f Form, atoms: &mut Vec<&'f Form>) {
        match form.as_list() {
            Some(items) => items.iter().for_each(|item| flatten(item, atoms)),
            None => atoms.push(form),
        }
    }
    value_type(module, ty, whole)?;
    let mut atoms = Vec::new();
    items.iter().for_each(|item| flatten(item, &mut atoms));
    let types = module.scalars(ty);
    if atoms.len() != types.len() && atoms.len() != 1 {
        let (found, whole_ty) = (count(atoms.len(), "scalar"), module.describe(ty));
        return Err(Diagnostic::at(
            whole.span,
            format!("found {found}, wanted {} for {whole_ty}", types.len()),
        ));
    }
    let scalars = types.iter().zip(atoms.iter().cycle()).map(|(&ty, atom)| match atom.as_literal() {
        Some("0") if atoms.len() == 1 => Ok(0),
        _ => atom.scalar(ty),
    });
    let scalars = Some(scalars.collect::<Result<_, _>>()?);
    Ok(module.intern(Literal { ty, scalars }))
}

/// Checks that a literal can have type `ty`.
pub(super) fn value_type(module: &Module, ty: Ty, form: &Form) -> Result<(), Diagnostic> {
    let problem = if ty.is_pointer() {
        Some("a pointer cannot be a literal".to_owned())
    } else {
        module.value_problem(ty)
    };
    problem.map_or(Ok(()), |problem| Err(Diagnostic::at(form.span, problem)))
}
