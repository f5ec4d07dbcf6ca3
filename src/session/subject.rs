//! What a step is about: a global, one of its fields or elements, the script's own memory, or a view of one.

use std::borrow::Cow;

use sxir_grammar::read::{self, Syntax};
use sxir_grammar::syntax::{Args, Form};
use sxir_grammar::{Diagnostic, GlobalId, Module, Pointer, Scalar, Shape, Ty, count, list_of, quoted};
use sxir_interp::Buffer;

use super::Session;
use super::store::{Data, Slot, Window};

pub const SUBJECTS: &[Syntax] = &[Syntax {
    usage: "(view BUFFER [:offset N] [:size N] [:as TYPE] [:layout LAYOUT] [:level N])",
    summary: "Some bytes of a buffer, as another type if need be; or an image from one of its levels on.",
}];

pub(super) struct Subject {
    pub name: String,
    pub window: Window,
    pub kind: Kind,
}

pub(super) enum Kind {
    Own,
    Global(Slot),
    Field(Slot, usize),
    /// A view with a type, in a module that has that type.
    Typed(Box<Module>, Pointer),
}

impl Session {
    /// Whether a form is a subject rather than an expression.
    pub(super) fn is_buffer(&self, form: &Form) -> bool {
        match form.as_symbol() {
            Some(name) => {
                self.module().constants.values().all(|constant| constant.name != name)
                    && self.subject(form).is_ok()
            }
            None => matches!(form.head(), Some("view" | "pick")),
        }
    }

    pub(super) fn subject(&self, form: &Form) -> Result<Subject, Diagnostic> {
        let (module, store) = (self.module(), &self.state.data);
        let of = |slot: Slot, name, kind| Subject { name, window: store.window(module, slot), kind };
        match form.as_symbol() {
            None if form.head() == Some("view") => return self.view(form),
            Some(name) if store.is_own(name) => {
                return Ok(Subject { name: name.to_owned(), window: Window::whole(name), kind: Kind::Own });
            }
            Some(name) if module.global_named(name).is_none() => {
                if let Some((slot, field)) = self.field(form, name)? {
                    return Ok(of(slot, name.to_owned(), Kind::Field(slot, field)));
                }
            }
            _ => {}
        }
        self.slot(form).map(|slot| of(slot, slot.written(module), Kind::Global(slot)))
    }

    /// The global, or with `pick` the element of one, that a form names.
    pub(super) fn slot(&self, form: &Form) -> Result<Slot, Diagnostic> {
        let (name, index) = match (form.head(), form.tail()) {
            (Some("pick"), [name, index]) => (name, Some(index)),
            _ => (form, None),
        };
        let (module, global) = (self.module(), self.host_global(name)?);
        let (element, name) = (index.map(Form::u32).transpose()?, &module.globals[global].name);
        let problem = match (module.global_pointer(global).count.map(|count| module.length(count)), element) {
            (Some(_), None) => {
                format!("`{name}` has a count, so choose one of them, as in `(pick {name} 0)`")
            }
            (None, Some(_)) => format!("`{name}` has no count to pick from"),
            (Some(Some(count)), Some(element)) if element >= count => format!("`{name}` has only {count}"),
            _ => return Ok(Slot { global, element }),
        };
        Err(Diagnostic::at(form.span, problem))
    }

    fn host_global(&self, form: &Form) -> Result<GlobalId, Diagnostic> {
        let (module, name) = (self.module(), form.symbol("a buffer's name")?);
        let is_host = |id: &GlobalId| module.global_pointer(*id).space.is_host();
        match module.global_named(name) {
            Some(id) if is_host(&id) => Ok(id),
            Some(id) => {
                let space = module.global_pointer(id).space;
                Err(Diagnostic::at(
                    form.span,
                    format!("`{name}` is {space} memory, which only a kernel can reach"),
                ))
            }
            None => {
                let mut own = Vec::from_iter(
                    self.state
                        .data
                        .buffers
                        .keys()
                        .map(|key| &**key)
                        .filter(|key| self.state.data.is_own(key)),
                );
                own.sort();
                let known = Vec::from_iter(
                    module.globals.keys().filter(is_host).map(|id| &*module.globals[id].name).chain(own),
                );
                Err(Diagnostic::at(form.span, format!("no buffer is named `{name}`"))
                    .choices(name, known.into_iter()))
            }
        }
    }

    /// The field of a global that is named `field` or `global.field`.
    fn field(&self, form: &Form, name: &str) -> Result<Option<(Slot, usize)>, Diagnostic> {
        let module = self.module();
        let found = module.globals.iter().filter_map(|(id, global)| {
            let pointer = module.global_pointer(id);
            let Ty::Struct(definition) = pointer.pointee else { return None };
            let own = name.strip_prefix(&global.name).and_then(|rest| rest.strip_prefix('.')).unwrap_or(name);
            let field = module.structs[definition].fields.iter().position(|(field, _)| field == own)?;
            (pointer.space.is_host() && pointer.count.is_none())
                .then_some((Slot { global: id, element: None }, field))
        });
        match Vec::from_iter(found)[..] {
            [] => Ok(None),
            [only] => Ok(Some(only)),
            ref several => {
                let names =
                    several.iter().map(|(slot, _)| quoted(format!("{}.{name}", slot.written(module))));
                Err(Diagnostic::at(form.span, format!("`{name}` could be {}", list_of(names, "or"))))
            }
        }
    }

    fn view(&self, form: &Form) -> Result<Subject, Diagnostic> {
        let mut args = Args::new(form, SUBJECTS[0].usage)?;
        let whole = args.next("a buffer")?;
        args.end()?;
        let Subject { name, window, kind } = match self.subject(whole)? {
            Subject { kind: Kind::Field(..), .. } => return Err(whole.unwanted("a whole buffer")),
            subject => subject,
        };
        let bytes = |name| args.option(name).map(|form| form.scalar(Scalar::U32)).transpose();
        let offset = bytes("offset")?.unwrap_or(0);
        let size = bytes("size")?.or(window.size.map(|size| size.saturating_sub(offset)));
        let kind = match args.option("as") {
            Some(ty) => self
                .memory_type(ty, args.option("layout"))
                .map(|(module, pointer)| Kind::Typed(Box::new(module), pointer))?,
            None => kind,
        };
        let name = if offset == 0 { name } else { format!("{name}+{offset}") };
        Ok(Subject {
            name,
            window: Window {
                offset: window.offset + offset,
                size,
                level: args.u32("level")?.unwrap_or(0),
                ..window
            },
            kind,
        })
    }

    /// A type that a step names, which may use the module's structs and constants.
    pub(super) fn memory_type(
        &self,
        ty: &Form,
        layout: Option<&Form>,
    ) -> Result<(Module, Pointer), Diagnostic> {
        let mut module = self.module().declarations();
        let pointer = read::memory_type(&mut module, ty, layout).map_err(|mut errors| errors.remove(0))?;
        Ok((module, pointer))
    }

    pub(super) fn data_of(&self, subject: &Subject) -> Result<&Data, Diagnostic> {
        match subject.kind {
            Kind::Global(slot) | Kind::Field(slot, _)
                if subject.window.key == self.state.data.window(self.module(), slot).key =>
            {
                self.state.data.get(self.module(), slot)
            }
            _ => self
                .state
                .data
                .buffers
                .get(&subject.window.key)
                .map(|data| &**data)
                .ok_or_else(|| Diagnostic::new(format!("`{}` has no data", subject.name))),
        }
    }

    /// Where a subject starts in its buffer, and what is there.
    pub(super) fn extent(&self, subject: &Subject) -> Result<(u64, Shape), Diagnostic> {
        let (module, data, Window { offset, size, level, .. }) =
            (self.module(), self.data_of(subject)?, &subject.window);
        let held = data.buffer.bytes().len() as u64;
        let size = held
            .checked_sub(*offset)
            .filter(|&rest| size.is_none_or(|size| size <= rest))
            .map(|rest| size.unwrap_or(rest));
        let size = size.ok_or_else(|| {
            Diagnostic::new(format!(
                "`{}` passes the end of its buffer, which has {}",
                subject.name,
                count(held, "byte")
            ))
        })?;
        let declared = |slot: Slot| Shape::of_buffer(module, slot.global, size).within(size);
        let is_image = |slot: Slot| module.global_pointer(slot.global).handle().is_some();
        let (start, shape) = match (&subject.kind, data.texels) {
            (Kind::Typed(module, pointer), _) => {
                (0, Shape::filling(module, pointer.pointee, pointer.layout, size).within(size))
            }
            (&Kind::Global(slot), _) if !is_image(slot) => (0, declared(slot)),
            (&Kind::Field(slot, field), _) => match declared(slot) {
                Shape::Struct(mut fields) if field < fields.len() => {
                    (fields[field].1, fields.swap_remove(field).2)
                }
                _ => {
                    return Err(Diagnostic::new(format!(
                        "`{}` lies past the end of its buffer",
                        subject.name
                    )));
                }
            },
            _ if !subject.window.is_whole() => {
                return Err(Diagnostic::new("part of a buffer needs a type; give it with `:as`"));
            }
            (_, Some(texels)) if (1..texels.levels).contains(level) => {
                let first = texels.before(*level);
                (
                    first * u64::from(texels.format.bytes()),
                    Shape::of_texels(texels.format, texels.before(texels.levels) - first),
                )
            }
            _ if *level > 0 => {
                return Err(Diagnostic::new(format!("`{}` has no level {level}", subject.name)));
            }
            _ => (0, data.shape.clone()),
        };
        shape.try_runs(0..1, offset + start, &mut |run| match run.offset % run.ty.bytes() as usize {
            0 => Ok(()),
            _ => Err(Diagnostic::new(format!("`{}` is not aligned for its type", subject.name))),
        })?;
        Ok((offset + start, shape))
    }

    /// What a form names, as a buffer that starts with it.
    pub(super) fn buffer(&self, form: &Form) -> Result<(Shape, Cow<'_, Buffer>), Diagnostic> {
        let subject = self.subject(form)?;
        let ((start, shape), data) = self
            .extent(&subject)
            .and_then(|extent| Ok((extent, self.data_of(&subject)?)))
            .map_err(|error| error.or_at(form.span))?;
        let rest = &data.buffer.bytes()[start as usize..];
        let is_all =
            start == 0 && matches!(subject.kind, Kind::Own | Kind::Global(_)) && subject.window.is_whole();
        let own = || Cow::Owned(Buffer::from(&rest[..rest.len().min(shape.size() as usize)]));
        Ok((shape.clone(), if is_all { Cow::Borrowed(&data.buffer) } else { own() }))
    }
}
