//! What each kind of memory may hold, and which explicit layouts are sound.

use crate::{Explicit, Handle, Layout, Length, Module, Pointer, Shape, Space, Ty, limits};

/// Why memory in `pointer`'s space cannot hold its pointee.
pub(crate) fn memory_problem(module: &Module, pointer: Pointer) -> Option<String> {
    let ty = pointer.pointee;
    if let Some(count) = pointer.count.and_then(|count| module.length(count))
        && !(1..=limits::DESCRIPTORS).contains(&count)
    {
        return Some(format!("found a count of {count}, wanted 1 to {}", limits::DESCRIPTORS));
    }
    match pointer.handle() {
        Some(Handle::Image(image)) => return image.problem().map(str::to_owned),
        Some(Handle::Sampler) => return None,
        None => {}
    }
    let is_runtime = |ty| module.is_runtime_array(ty);
    let (sized, tail): (Vec<Ty>, Option<Ty>) = match ty {
        Ty::Struct(_) => {
            let mut fields: Vec<Ty> = module.member_tys(ty).collect();
            let tail = fields.pop_if(|last| is_runtime(*last));
            (fields, tail)
        }
        _ if is_runtime(ty) => (Vec::new(), Some(ty)),
        _ => (vec![ty], None),
    };
    let mut sized = sized.into_iter().chain(tail.and_then(|tail| module.member_ty(tail, 0)));
    let is_empty = |ty| {
        matches!(ty, Ty::Array(_)) && module.member_count(ty).is_some_and(|n| n == 0 || n > i32::MAX as u32)
    };
    let problem = if ty.is_pointer() {
        "memory cannot hold a pointer"
    } else if tail.is_some() && !matches!(pointer.space, Space::Buffer | Space::Physical) {
        "only a `buffer` can hold an array without a length"
    } else if sized.any(|ty| module.contains(ty, &is_runtime)) {
        "an array without a length must be the whole buffer or its last field"
    } else if module.contains(ty, &is_empty) {
        "an array's length must be at least 1"
    } else if pointer.space.has_layout() && module.contains(ty, &|ty| ty == Ty::BOOL) {
        "a bool has no layout; store a u32 instead"
    } else {
        // `verify_sizes` checks a size that can still change.
        let can_vary = lengths(module, pointer).into_iter().any(|length| module.can_vary(length));
        let size_problem = if can_vary { None } else { oversized(module, pointer) };
        return size_problem.or_else(|| layout_problem(module, ty, pointer.layout));
    };
    Some(problem.to_owned())
}

/// Says so if the pointee is larger than any memory may be.
pub(crate) fn oversized(module: &Module, pointer: Pointer) -> Option<String> {
    let ty = pointer.pointee;
    if pointer.handle().is_some() || Shape::of(module, ty, pointer.layout, 1).size() <= limits::BUFFER_BYTES {
        return None;
    }
    Some(format!("{} is larger than {} GiB", module.describe(ty), limits::BUFFER_BYTES >> 30))
}

/// The pointer's count of descriptors, and the length of each array in its pointee.
pub(crate) fn lengths(module: &Module, pointer: Pointer) -> Vec<Length> {
    let mut lengths = Vec::from_iter(pointer.count);
    let mut unvisited = vec![pointer.pointee];
    while let Some(ty) = unvisited.pop() {
        if let Ty::Array(id) = ty {
            lengths.push(module.array(id).length);
            unvisited.push(module.array(id).element);
        } else if let Ty::Struct(_) = ty {
            unvisited.extend(module.member_tys(ty));
        }
    }
    lengths
}

/// Whether an explicit layout misaligns a scalar, or lays one thing over another.
fn layout_problem(module: &Module, ty: Ty, layout: Layout) -> Option<String> {
    let misaligned = |distance: u64, member: Ty| {
        let alignment = module.alignment(member, Layout::Scalar);
        (!distance.is_multiple_of(alignment)).then(|| {
            format!("{} needs a multiple of {alignment} bytes, not {distance}", module.describe(member))
        })
    };
    match *module.explicit(layout)? {
        Explicit::Offsets(_) => {
            let mut fields: Vec<_> = module.fields(ty, layout).collect();
            let last = *fields.last()?;
            fields.sort_by_key(|field| field.offset);
            let overlap = fields
                .windows(2)
                .find(|pair| pair[0].offset + module.size(pair[0].ty, pair[0].layout) > pair[1].offset);
            let runs_over = fields
                .iter()
                .filter(|field| module.is_runtime_array(last.ty) && field.offset >= last.offset)
                .nth(1);
            if let Some(field) = overlap.map(|pair| &pair[1]).or(runs_over) {
                return Some(format!("the field at offset {} overlaps another", field.offset));
            }
            fields.iter().find_map(|field| {
                misaligned(field.offset, field.ty).or_else(|| layout_problem(module, field.ty, field.layout))
            })
        }
        Explicit::Stride(..) if matches!(ty, Ty::Vector(..)) => {
            Some("only a row-major matrix spreads a vector out".to_owned())
        }
        Explicit::Stride(stride, inner) => {
            let member = module.member_ty(ty, 0)?;
            let (stride, least) = match (ty, module.explicit(inner)) {
                (Ty::Matrix(columns, ..), Some(&Explicit::Stride(rows_apart, _))) => {
                    (rows_apart, u64::from(stride) * u64::from(columns))
                }
                _ => (stride, module.size(member, inner)),
            };
            if u64::from(stride) < least {
                return Some(format!("found the stride {stride}, wanted at least {least}"));
            }
            let inside = || layout_problem(module, member, inner).filter(|_| matches!(ty, Ty::Array(_)));
            misaligned(stride.into(), member).or_else(inside)
        }
    }
}
