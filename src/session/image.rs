//! The steps that make images and set samplers.

use sxir_grammar::syntax::{Args, Form};
use sxir_grammar::{Diagnostic, Dim, Handle, Image, Scalar, TexelFormat, count};
use sxir_interp::{Buffer, Sampler, Texels};

use super::data::filled;
use super::store::Data;
use super::subject::{Kind, Subject};
use super::values::{Values, lone_file};
use super::{Errors, Event, Mode, Session};
use crate::formats::{Format, element_dimensions, png};
use crate::memory::allocate;

impl Session {
    pub(super) fn texels(&mut self, form: &Form, mut args: Args) -> Result<(), Errors> {
        let (name, items) = (args.next("a name")?, args.rest());
        let (key, owner, image) = match self.subject(name) {
            Ok(Subject { window, kind: Kind::Global(slot), .. })
                if self.module().image(self.module().globals[slot.global].ty).is_some()
                    || slot.element.is_some() =>
            {
                let Some(Handle::Image(image)) = self.module().global_pointer(slot.global).handle() else {
                    return Err(name.unwanted("an image or a texture").into());
                };
                (window.key, Some(self.module().globals[slot.global].name.clone()), Some(image))
            }
            _ => (name.symbol("a name")?.to_owned(), None, None),
        };
        let file = lone_file(&items).map(|file| self.data_file(file)).transpose()?;
        let is_png = file.is_some_and(|file| file.named_format() == Some(Format::Png));
        let values = match self.options.mode {
            Mode::Verify => None,
            Mode::Run | Mode::Check => Some(Values::read(&items, &key, self)?),
        };
        let picture = if let Some(Values::Picture(picture)) = &values { Some(picture) } else { None };
        let texels = describe(form, &args, image, picture, is_png)?;
        let shape = texels.shape();
        let buffer = match values {
            None => Buffer::default(),
            Some(_) if items.is_empty() => allocate(shape.size())?,
            Some(values) => texels_from(values, texels).map_err(|error| error.or_at(form.span))?,
        };
        let [x, y, z] = texels.size;
        self.events.push(Event::Noted(format!("`{key}` has {x}×{y}×{z} texels of {}", texels.format)));
        let owner = owner.filter(|_| !self.state.data.is_own(&key));
        self.state
            .data
            .buffers
            .insert(key, Data { texels: Some(texels), ..Data::new(buffer, shape, owner.as_deref()) }.into());
        Ok(())
    }

    pub(super) fn sampling(&mut self, mut args: Args) -> Result<(), Errors> {
        let name = args.next("a sampler's name")?;
        args.end()?;
        let slot = self.slot(name)?;
        if !self.module().global_pointer(slot.global).has_sampler() {
            return Err(name.unwanted("a sampler, or a texture that is `:combined`").into());
        }
        let (usual, filter) = (Sampler::default(), args.word("filter")?);
        let mut wrap = usual.wrap;
        match args.option("wrap").map(|modes| (modes, modes.items())) {
            Some((_, modes @ ([_] | [_, _] | [_, _, _]))) => {
                for (axis, mode) in wrap.iter_mut().enumerate() {
                    *mode = modes[axis.min(modes.len() - 1)].word("a way to wrap")?;
                }
            }
            Some((modes, _)) => return Err(modes.unwanted("one to three ways to wrap").into()),
            None => {}
        }
        let lod = |name, usual| {
            args.option(name).map_or(Ok(usual), |lod: &Form| {
                lod.scalar(Scalar::F32).map(|bits| f32::from_bits(bits as u32))
            })
        };
        let sampler = Sampler {
            mag: args.word("mag")?.or(filter).unwrap_or(usual.mag),
            min: args.word("min")?.or(filter).unwrap_or(usual.min),
            mipmap: args.word("mipmap")?.unwrap_or(usual.mipmap),
            wrap,
            border: args.word("border")?.unwrap_or(usual.border),
            lods: [lod("min-lod", usual.lods[0])?, lod("max-lod", usual.lods[1])?],
            unnormalized: args.flag("unnormalized"),
            compare: args.word("compare")?,
        };
        sampler.problem().map_or(Ok(()), |problem| Err(Diagnostic::new(problem)))?;
        self.state.data.samplers.insert(slot.key(&self.state.module), sampler);
        Ok(())
    }
}

/// An image's memory, from values that must fill it exactly.
fn texels_from(values: Values, texels: Texels) -> Result<Buffer, Diagnostic> {
    let shape = texels.shape();
    let check_count = |found: u64, unit: &str, wanted: u64| {
        if found == wanted {
            return Ok(());
        }
        Err(Diagnostic::new(format!(
            "found {}, wanted {wanted} for these texels of {}",
            count(found, unit),
            texels.format
        )))
    };
    match values {
        Values::Raw(bytes) => check_count(bytes.bytes().len() as u64, "byte", shape.size()).map(|()| bytes),
        Values::Picture(picture) => {
            check_count(picture.texels(), "pixel", texels.before(texels.levels))?;
            picture.into_texels(texels.format)
        }
        Values::Series(series) => {
            let [width, height, _] = texels.size;
            let mut row = element_dimensions(&shape);
            if height > 1 && texels.levels == 1 && !series.has_rows_of(row.iter().product()) {
                row.insert(0, width.into());
            }
            series.check_dimensions(&row, 0)?;
            check_count(series.len(), "scalar", shape.scalar_count())?;
            filled(&shape, series)
        }
    }
}

/// What the options say, with what they leave out taken from the global's type and from the picture.
fn describe(
    form: &Form,
    args: &Args,
    image: Option<Image>,
    picture: Option<&png::Picture>,
    is_png: bool,
) -> Result<Texels, Diagnostic> {
    let positive = |form: &Form| {
        form.u32()
            .ok()
            .filter(|&number| (1..=i32::MAX as u32).contains(&number))
            .ok_or_else(|| form.unwanted("a number from 1 up"))
    };
    let layers = args.option("layers").map(positive).transpose()?;
    let layers = layers.unwrap_or(if image.is_some_and(|image| image.dim == Dim::Cube) { 6 } else { 1 });
    let mut size = picture.map_or([1; 3], |picture| [picture.width, (picture.height / layers).max(1), 1]);
    match args.option("size") {
        Some(given) if (1..=3).contains(&given.items().len()) => {
            size = [1; 3];
            size.iter_mut()
                .zip(given.items())
                .try_for_each(|(length, given)| positive(given).map(|read| *length = read))?
        }
        Some(given) => return Err(given.unwanted("one to three lengths")),
        None if is_png => {}
        None => {
            return Err(Diagnostic::at(form.span, "these texels lack a size")
                .note("write `:size 64`, or `:size (64 64)`"));
        }
    }
    let open = image.map(|image| match image.scalar {
        Scalar::F32 if is_png => TexelFormat::Rgba8,
        Scalar::I32 => TexelFormat::Rgba32i,
        Scalar::U32 => TexelFormat::Rgba32ui,
        _ => TexelFormat::Rgba32f,
    });
    let format = args
        .word("format")?
        .or(image.and_then(|image| image.format))
        .or(open)
        .or(is_png.then_some(TexelFormat::Rgba8));
    let format = format
        .ok_or_else(|| Diagnostic::at(form.span, "no image has this name, so its texels need a `:format`"))?;
    let most = size.into_iter().max().unwrap_or(1).ilog2() + 1;
    match args.option("levels").map(|levels| positive(levels).map(|read| (levels, read))).transpose()? {
        Some((given, levels)) if levels > most => {
            Err(given.unwanted(&format!("at most {most} levels for this size")))
        }
        levels => Ok(Texels { format, size, layers, levels: levels.map_or(1, |(_, levels)| levels) }),
    }
}
