//! Keeps HLSL's resources apart. `t0`, `u0`, `b0` and `s0` are four registers, but every compiler makes each binding 0.
//!
//! A register's space is its set, and its number is its binding where that is free. Where two resources meet, one moves to
//! a binding that nothing else has. A `[[vk::binding]]` never moves, so resources that share one stay aliased.

use std::collections::{BTreeMap, BTreeSet};

use rspirv::spirv::{Decoration, Op, Word as Id};
use rustc_hash::{FxHashMap, FxHashSet};
use sxir_grammar::{Binding, Diagnostic};

use crate::import::spirv::binary;
use crate::import::tokens::{Kind, Token, closing_bracket};

pub(in crate::import) const REGISTER_CLASSES: [char; 4] = ['b', 't', 'u', 's'];

/// dxc shifts each class by a multiple of this, and does not shift a `[[vk::binding]]`, which tells the two apart.
pub(in crate::import) const REGISTER_SHIFT: u32 = 1 << 20;

struct Resource {
    name: String,
    binding: Binding,
    /// The index of the word that holds its binding number.
    word: usize,
    is_explicit: bool,
}

/// Separates the resources of a module that dxc compiled with shifts.
pub(in crate::import) fn separate_shifted_registers(words: &mut [u32]) -> Result<(), Diagnostic> {
    let mut resources = resources(words)?;
    for resource in &mut resources {
        resource.is_explicit = resource.binding.index < REGISTER_SHIFT;
        resource.binding.index %= REGISTER_SHIFT;
    }
    separate(words, resources);
    Ok(())
}

/// Separates the resources of a module that was compiled, with no shifts, from these preprocessed tokens.
pub(in crate::import) fn separate_registers(words: &mut [u32], tokens: &[Token]) -> Result<(), Diagnostic> {
    let explicit = explicitly_bound(tokens);
    let mut resources = resources(words)?;
    for resource in &mut resources {
        // slangc calls the data of an append buffer `NAME.elements`.
        resource.is_explicit = explicit.contains(resource.name.trim_end_matches(".elements"));
    }
    separate(words, resources);
    Ok(())
}

fn separate(words: &mut [u32], mut resources: Vec<Resource>) {
    // The order does not depend on the compiler, so neither do the bindings.
    resources.sort_by(|a, b| b.is_explicit.cmp(&a.is_explicit).then_with(|| a.name.cmp(&b.name)));
    let mut taken = BTreeSet::from_iter(resources.iter().map(|resource| resource.binding));
    let mut claimed = BTreeSet::new();
    // slangc declares one `ByteAddressBuffer` once for each type that it is read as, and those must stay together.
    let mut assigned = BTreeMap::<(&str, Binding), Binding>::new();
    for resource in &resources {
        let binding = assigned.entry((&resource.name, resource.binding)).or_insert_with(|| {
            let mut binding = resource.binding;
            if !claimed.insert(binding) && !resource.is_explicit {
                binding.index = 0;
                while !taken.insert(binding) {
                    binding.index += 1;
                }
            }
            binding
        });
        words[resource.word] = binding.index;
    }
}

fn resources(words: &[u32]) -> Result<Vec<Resource>, Diagnostic> {
    let mut names = FxHashMap::<Id, String>::default();
    let mut sets = FxHashMap::default();
    let mut bound = Vec::new();
    for inst in binary::decode(words, &[])? {
        // glslang names only the type of a `cbuffer`, so an unnamed pointer or variable takes its type's name.
        let mut inherit_name = |ty: Id| {
            if let Some(name) = names.get(&ty).cloned() {
                names.entry(inst.id).or_insert(name);
            }
        };
        match (inst.op, inst.operands) {
            (Op::TypePointer, &[_, pointee]) => inherit_name(pointee),
            (Op::Variable, _) => inherit_name(inst.ty),
            (Op::Name, &[id, ref name @ ..]) if name != [0] => {
                names.insert(id, binary::string(name).0);
            }
            (Op::Decorate, &[id, decoration, set]) if decoration == Decoration::DescriptorSet as u32 => {
                sets.insert(id, set);
            }
            (Op::Decorate, &[id, decoration, _]) if decoration == Decoration::Binding as u32 => {
                bound.push((id, inst.word + 3));
            }
            _ => {}
        }
    }
    let resource = |(id, word): (Id, usize)| Resource {
        name: names.get(&id).cloned().unwrap_or_else(|| id.to_string()),
        binding: Binding { set: sets.get(&id).copied().unwrap_or(0), index: words[word] },
        word,
        is_explicit: false,
    };
    Ok(bound.into_iter().map(resource).collect())
}

/// The names of the resources that are declared with `[[vk::binding(...)]]`.
fn explicitly_bound<'a>(tokens: &[Token<'a>]) -> FxHashSet<&'a str> {
    let mut names = FxHashSet::default();
    for (index, three) in tokens.windows(3).enumerate() {
        if three.iter().map(|token| token.text).eq(["vk", "::", "binding"]) {
            names.extend(declared_name(tokens, index + 3));
        }
    }
    names
}

/// The name that a declaration introduces, given a position inside one of its attributes.
fn declared_name<'a>(tokens: &[Token<'a>], mut index: usize) -> Option<&'a str> {
    while tokens.get(index)?.text != "]" {
        index += 1;
    }
    let mut name = None;
    loop {
        let token = tokens.get(index)?;
        match token.text {
            "[" => index = closing_bracket(tokens, index)?,
            ":" | ";" | "{" | "=" => return name,
            _ if token.kind == Kind::Word => name = Some(token.text),
            _ => {}
        }
        index += 1;
    }
}
