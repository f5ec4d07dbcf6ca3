//! Sampling and gathering: from a place to levels, to texels, and back to one value.

use sxir_grammar::{Dim, Encoding, Extra, Op, Scalar};

use super::image::{Access, Address, Texel};
use super::term::{Term, reduce};
use crate::{Border, Compare, Filter, Wrap};

/// A place in one layer or face.
struct Sampling<'a, 'r> {
    access: &'a Access<'a, 'r>,
    place: Vec<Term<'r>>,
    /// Its layer, counting a cube as six.
    layer: Term<'r>,
    face: Option<Term<'r>>,
    reference: Option<Term<'r>>,
}

pub(super) fn define<'r>(access: &Access<'_, 'r>) -> Vec<Term<'r>> {
    let sampling = Sampling::new(access);
    if access.of.op == Op::Gather {
        return sampling.gather();
    }
    let (sampler, lod) = (access.of.sampler, sampling.lod());
    let filtered = |level: Term<'r>| {
        let small = sampling.filter(sampler.min, level.to(Scalar::I32));
        if sampler.min == sampler.mag {
            return small;
        }
        let large = sampling.filter(sampler.mag, level.to(Scalar::I32));
        std::array::from_fn(|component| lod.le(0).select(large[component], small[component]))
    };
    let level = lod.max(0).min(access.levels() - 1);
    let texel = if sampler.mipmap == Filter::Nearest || access.levels() == 1 {
        filtered((level + 0.5).unary(Op::Ceil) - 1)
    } else {
        let lower = level.unary(Op::Floor);
        mix(filtered(lower), filtered((lower + 1).min(access.levels() - 1)), level - lower)
    };
    texel[..if sampling.reference.is_some() { 1 } else { 4 }].to_vec()
}

impl<'a, 'r> Sampling<'a, 'r> {
    fn new(access: &'a Access<'a, 'r>) -> Self {
        let (image, texels) = (access.of.image, access.of.texels);
        let (place, last) = access.place().split_at(image.direction_length().into());
        let projected = |&x: &Term<'r>| if access.of.op == Op::SampleProjected { x / last[0] } else { x };
        let (mut place, mut face) = (Vec::from_iter(place.iter().map(projected)), None);
        let faces = if image.dim == Dim::Cube { 6 } else { 1 };
        if image.dim == Dim::Cube {
            let (chosen, on_face) = choose_face(&place);
            (face, place) = (Some(chosen), on_face.into());
        }
        let layer = match image.arrayed {
            true => {
                last[0].unary(Op::RoundEven).max(0).min(texels.layers / faces - 1).to(Scalar::I32) * faces
            }
            false => access.zero,
        };
        let clamped =
            |x: Term<'r>| if texels.format.encoding() == Encoding::Unorm { x.max(0).min(1) } else { x };
        let reference = access.extra(Extra::Compare).map(|compare| clamped(projected(&compare[0])));
        Self { access, place, layer, face, reference }
    }

    fn lod(&self) -> Term<'r> {
        let (access, [least, greatest]) = (self.access, self.access.of.sampler.lods.map(f64::from));
        let squared_pace = |extra| {
            let changes =
                self.on_face(access.extra(extra).expect("a kernel gives a level or both gradients"));
            let texels =
                changes.into_iter().zip(access.size(access.zero)).map(|(x, length)| x * length.to(x.ty));
            reduce(texels.map(|x| x * x), Op::Add)
        };
        let lod = match access.extra(Extra::Lod) {
            Some(lod) => lod[0],
            None => squared_pace(Extra::Dx).max(squared_pace(Extra::Dy)).unary(Op::Log2) * 0.5,
        };
        let lod = access.extra(Extra::MinLod).map_or(lod, |least| lod.max(least[0]));
        if access.of.sampler.unnormalized { lod.number(0) } else { lod.max(least).min(greatest) }
    }

    /// What a change in a cube's direction is on the face that it points to.
    fn on_face(&self, change: &[Term<'r>]) -> Vec<Term<'r>> {
        let Some(face) = self.face else { return change.to_vec() };
        let ([s, t, out], [ds, dt, dout]) = (turn(face, self.access.place()), turn(face, change));
        [(s, ds), (t, dt)].map(|(x, dx)| (out * dx - x * dout) / (out * out) * 0.5).into()
    }

    /// The place in texels of a level.
    fn scaled(&self, level: Term<'r>, offset: Option<&[Term<'r>]>) -> Vec<Term<'r>> {
        let axes = self.place.iter().zip(self.access.size(level)).enumerate();
        let scaled = axes.map(|(axis, (&x, length))| {
            let x = if self.access.of.sampler.unnormalized { x } else { x * length.to(x.ty) };
            offset.map_or(x, |offset| x + offset[axis].to(x.ty))
        });
        scaled.collect()
    }

    fn filter(&self, filter: Filter, level: Term<'r>) -> Texel<'r> {
        let place = self.scaled(level, self.access.extra(Extra::Offset));
        if filter == Filter::Nearest {
            return self.texel(place.iter().map(|&x| whole(x)).collect(), level, false);
        }
        self.blend(&place, Vec::new(), level)
    }

    /// Mixes the two neighbours along each axis of `place` that has not been `chosen` yet.
    fn blend(&self, place: &[Term<'r>], chosen: Vec<Term<'r>>, level: Term<'r>) -> Texel<'r> {
        let Some(x) = place.get(chosen.len()).map(|&x| x - 0.5) else {
            return self.texel(chosen, level, true);
        };
        let [near, far] =
            [0, 1].map(|step| self.blend(place, [&chosen[..], &[whole(x) + step]].concat(), level));
        mix(near, far, x - x.unary(Op::Floor))
    }

    fn gather(&self) -> Vec<Term<'r>> {
        let (access, level) = (self.access, self.access.zero);
        let corners = [[0, 1], [1, 1], [1, 0], [0, 0]].into_iter().enumerate().map(|(index, corner)| {
            let (offset, corner) = match access.extra(Extra::Offsets) {
                Some(offsets) => (Some(&offsets[2 * index..][..2]), [0, 0]),
                None => (access.extra(Extra::Offset), corner),
            };
            let place =
                self.scaled(level, offset).into_iter().zip(corner).map(|(x, step)| whole(x - 0.5) + step);
            let texel = self.texel(place.collect(), level, true);
            let component = access.extra(Extra::Component).map_or(access.zero, |component| component[0]);
            (1..4).fold(texel[0], |so_far, n| component.eq(n).select(texel[n as usize], so_far))
        });
        corners.collect()
    }

    /// The texel at a place that may be off the edge, after any comparison.
    fn texel(&self, place: Vec<Term<'r>>, level: Term<'r>, crosses_edges: bool) -> Texel<'r> {
        let (access, sampler) = (self.access, self.access.of.sampler);
        let size = access.size(level);
        let (place, layer) = match self.face {
            Some(face) => {
                let (face, place) =
                    if crosses_edges { over_the_edge(face, &place, size[0]) } else { (face, place) };
                (place.into_iter().map(|x| wrap(Wrap::ClampToEdge, x, size[0])).collect(), self.layer + face)
            }
            None => {
                let axes = place.into_iter().zip(size).zip(sampler.wrap);
                (axes.map(|((x, length), mode)| wrap(mode, x, length)).collect(), self.layer)
            }
        };
        let (inside, number) = access.locate(&Address { place, layer, level });
        let mut texel = access.read(number);
        let border = [sampler.border == Border::OpaqueWhite; 3]
            .into_iter()
            .chain([sampler.border != Border::TransparentBlack]);
        for (component, is_one) in texel.iter_mut().zip(border).take(access.of.texels.format.channels().len())
        {
            *component = inside.select(*component, u32::from(is_one));
        }
        let Some((reference, depth)) = self.reference.zip(Some(texel[0])) else { return texel };
        let passes = match sampler.compare.expect("the sampler has been checked") {
            Compare::Never => inside.number(0),
            Compare::Less => reference.lt(depth),
            Compare::Equal => reference.eq(depth),
            Compare::LessOrEqual => reference.le(depth),
            Compare::Greater => reference.gt(depth),
            Compare::NotEqual => reference.ne(depth),
            Compare::GreaterOrEqual => reference.ge(depth),
            Compare::Always => inside.number(1),
        };
        [passes.to(Scalar::F32); 4]
    }
}

fn whole(x: Term) -> Term {
    x.unary(Op::Floor).to(Scalar::I32)
}

fn mix<'r>(a: Texel<'r>, b: Texel<'r>, weight: Term<'r>) -> Texel<'r> {
    std::array::from_fn(|component| a[component] * (weight.number(1) - weight) + b[component] * weight)
}

fn wrap<'r>(mode: Wrap, x: Term<'r>, length: Term<'r>) -> Term<'r> {
    let modulo = |period: Term<'r>| (x.apply(Op::Rem, &[period]) + period).apply(Op::Rem, &[period]);
    let mirror = |x: Term<'r>| x.ge(0).select(x, !x);
    match mode {
        Wrap::Repeat => modulo(length),
        Wrap::MirroredRepeat => length - 1 - mirror(modulo(length * 2) - length),
        Wrap::ClampToEdge => x.max(0).min(length - 1),
        Wrap::ClampToBorder => x,
        Wrap::MirrorClampToEdge => mirror(x).min(length - 1),
    }
}

/// For each face of a cube: the signed axis, counted from 1, that goes across it, down it, and out of it.
const FACES: [[i32; 3]; 6] = [[-3, -2, 1], [3, -2, -1], [1, 3, 2], [1, -3, -2], [1, -2, 3], [-1, -2, -3]];

/// What `on` gives for the axes of `face`.
fn by_face<'r>(face: Term<'r>, on: impl Fn([i32; 3]) -> Term<'r>) -> Term<'r> {
    (1..6).fold(on(FACES[0]), |so_far, n| face.eq(n).select(on(FACES[n as usize]), so_far))
}

fn signed(x: Term, axis: i32) -> Term {
    if axis < 0 { -x } else { x }
}

/// A direction as it is seen from a face.
fn turn<'r>(face: Term<'r>, direction: &[Term<'r>]) -> [Term<'r>; 3] {
    [0, 1, 2]
        .map(|own| by_face(face, |axes| signed(direction[axes[own].unsigned_abs() as usize - 1], axes[own])))
}

/// The face that a direction points to, and the place on it.
fn choose_face<'r>(direction: &[Term<'r>]) -> (Term<'r>, [Term<'r>; 2]) {
    let [x, y, z] = [0, 1, 2].map(|axis| direction[axis].unary(Op::Abs));
    let [along_x, along_y, along_z] =
        [0, 1, 2].map(|axis| direction[axis].lt(0).to(Scalar::I32) + 2 * axis as i32);
    let face = z.ge(x.max(y)).select(along_z, y.ge(x).select(along_y, along_x));
    let [s, t, out] = turn(face, direction);
    (face, [s, t].map(|across| across / out * 0.5 + 0.5))
}

/// A texel just off a face is the one that its direction finds on the next. At a corner, it is one of the three.
fn over_the_edge<'r>(face: Term<'r>, place: &[Term<'r>], length: Term<'r>) -> (Term<'r>, Vec<Term<'r>>) {
    let seen = [place[0] * 2 + 1 - length, place[1] * 2 + 1 - length, length].map(|x| x.to(Scalar::F32));
    let direction = [1, 2, 3].map(|axis| {
        by_face(face, |axes| {
            let own = axes.iter().position(|other| other.abs() == axis).expect("a face has every axis");
            signed(seen[own], axes[own])
        })
    });
    let (face, place) = choose_face(&direction);
    (face, place.map(|x| whole(x * seen[2])).into())
}
