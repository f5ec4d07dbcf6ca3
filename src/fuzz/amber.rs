//! A specimen as an Amber script, which runs without sxir.

use std::collections::BTreeSet;
use std::fmt::Write;

use sxir_emit::Spirv;
use sxir_grammar::target::{Feature, Format, Target};
use sxir_grammar::{Diagnostic, Module, Scalar, Space, number};
use sxir_interp::{Author, Buffer, Latitude, Range};
use sxir_passes::keep_only;

use super::Specimen;
use crate::check::Case;

impl Specimen {
    /// Its expectations are what the target may give at this subgroup size. Outputs that have no bound are left out.
    pub fn amber(&self, target: &Target, subgroup_size: u32) -> Result<String, Diagnostic> {
        let mut case = self.case.after(&self.passes, &self.inputs)?.0;
        case.settings.subgroup_size = subgroup_size;
        let (spirv, (promised, author)) =
            (spirv(&case, target)?, case.as_authored(target).unwrap_or((target.clone(), Author::Sxir)));
        let (module, dispatch, version) = (&case.module, case.dispatch(), spirv.words[1] >> 8 & 0xff);
        let mut text = "#!amber\n".to_owned();
        text.extend(spirv.features.iter().map(|&feature| requirement(feature)).collect::<BTreeSet<_>>());
        if module.uses_subgroups(case.kernel) {
            let _ = writeln!(text, "# The expectations are for subgroups of {subgroup_size}.");
        }
        let _ = writeln!(
            text,
            "\nSHADER compute kernel SPIRV-ASM TARGET_ENV spv1.{version}\n{}END\n",
            spirv.disassemble()
        );

        let (mut binds, mut declared) = (String::new(), BTreeSet::new());
        let word = |buffer: usize| word_of(&case, &self.inputs, buffer);
        for elements in case.bindings.chunk_by(|one, next| one.global == next.global) {
            let (global, pointer) =
                (&module.globals[elements[0].global], module.global_pointer(elements[0].global));
            let Some(binding) =
                global.binding.filter(|binding| declared.insert((usize::MAX, Some(*binding))))
            else {
                continue;
            };
            let views = elements.iter().map(|bound| {
                bound.view.filter(|view| view.texels.is_none() && view.size.is_none() && view.offset == 0)
            });
            let views = views.collect::<Option<Vec<_>>>().filter(|_| case.addressed.is_empty());
            let views = views.ok_or_else(|| {
                Diagnostic::new("sxir writes no Amber script with images, views or addresses").unsupported()
            })?;
            for view in views.iter().filter(|view| declared.insert((view.buffer, None))) {
                text +=
                    &declaration(&format!("b{}", view.buffer), &self.inputs[view.buffer], word(view.buffer));
            }
            let (form, kind) = (
                if views.len() > 1 { "BUFFER_ARRAY" } else { "BUFFER" },
                if pointer.space == Space::Uniform { "uniform" } else { "storage" },
            );
            let names = String::from_iter(views.iter().map(|view| format!("b{} ", view.buffer)));
            let _ = writeln!(
                binds,
                "  BIND {form} {names}AS {kind} DESCRIPTOR_SET {} BINDING {}",
                binding.set, binding.index
            );
        }
        if let Some(pushed) = dispatch.push_constants(&self.inputs) {
            text += &declaration("pushed", &pushed, Scalar::U32);
            binds += "  BIND BUFFER pushed AS push_constant\n";
        }
        let constants =
            module.constants.values().filter(|_| case.original.is_some()).filter_map(|constant| {
                let literal = module.literal(constant.value);
                Some(format!(
                    " SPECIALIZE {} AS uint32 {}",
                    constant.spec_id?,
                    literal
                        .scalars
                        .as_ref()
                        .filter(|_| literal.ty.scalar().is_some_and(|own| own.bytes() == 4))?[0]
                ))
            });
        let ([x, y, z], entry) = (case.groups, module.export(case.kernel));
        let _ = writeln!(
            text,
            "\nPIPELINE compute pipeline\n  ATTACH kernel ENTRY_POINT {entry}{}\n{binds}END\n\nRUN pipeline {x} {y} {z}\n",
            String::from_iter(constants)
        );

        // What the passes left may be what is wrong, so the expectations come from the module as it was written.
        let (mut outputs, mut written) = (self.inputs.clone(), self.case.clone());
        written.settings.subgroup_size = subgroup_size;
        let ranges = written.dispatch().ranges(
            &mut outputs,
            Latitude { target: &promised, lanes_known: true, author },
            Vec::new(),
            None,
        )?;
        for output in written
            .dispatch()
            .outputs(&outputs)
            .into_iter()
            .filter(|output| declared.contains(&(output.buffer, None)))
        {
            let (buffer, mut expected) = (output.buffer, Vec::new());
            output.shape.each(|ty, offset| {
                let byte = output.offset as usize + offset;
                expected.extend(expectations(
                    ty,
                    byte,
                    outputs[buffer].get(ty, byte),
                    ranges[buffer].of(ty, byte),
                    word(buffer),
                ));
            });
            let are_joined = |one: &Expectation, next: &Expectation| {
                one.1 == "EQ" && next.1 == "EQ" && next.0 == one.0 + word(buffer).bytes() as usize
            };
            for run in expected.chunk_by(are_joined).flat_map(|run| run.chunks(12)) {
                let _ = writeln!(
                    text,
                    "EXPECT b{buffer} IDX {} {}{}",
                    run[0].0,
                    run[0].1,
                    String::from_iter(run.iter().map(|own| format!(" {}", own.2)))
                );
            }
        }
        Ok(text)
    }
}

fn spirv(case: &Case, target: &Target) -> Result<Spirv, Diagnostic> {
    assert!(target.format != Format::Ptx, "Amber runs SPIR-V");
    let Some(original) = &case.original else {
        let mut module = Module::clone(&case.module);
        keep_only(&mut module, &[case.kernel]);
        return sxir_emit::spirv(&module, target);
    };
    let mut spirv = Spirv::foreign(original.words.clone(), target)?;
    spirv.features = original.needs.iter().map(|any| any[0]).collect();
    Ok(spirv)
}

/// The unsigned integer that a buffer is written in: the widest that divides it and each of its outputs.
fn word_of(case: &Case, inputs: &[Buffer], buffer: usize) -> Scalar {
    let mut bytes = 1 << inputs[buffer].bytes().len().trailing_zeros().min(2);
    for output in case.dispatch().outputs(inputs).into_iter().filter(|output| output.buffer == buffer) {
        output.shape.each(|ty, _| bytes = ty.bytes().min(bytes));
    }
    Scalar::integer(8 * bytes, false)
}

fn declaration(name: &str, buffer: &Buffer, word: Scalar) -> String {
    let words = Vec::from_iter(
        (0..buffer.bytes().len())
            .step_by(word.bytes() as usize)
            .map(|byte| buffer.get(word, byte).to_string()),
    );
    let lines = String::from_iter(words.chunks(12).map(|line| format!("  {}\n", line.join(" "))));
    format!("BUFFER {name} DATA_TYPE uint{} DATA\n{lines}END\n", word.bits())
}

/// A byte, a relation and a word.
type Expectation = (usize, &'static str, u64);

/// Floats of one sign are in the order of their bits, so a range bounds the top word.
fn expectations(ty: Scalar, byte: usize, bits: u64, range: Range, word: Scalar) -> Vec<Expectation> {
    let parts = ty.bytes() / word.bytes();
    let part = |bits: u64, index: u32| {
        (byte + (index * word.bytes()) as usize, bits >> (index * word.bits()) & word.mask())
    };
    match range {
        Range::Exact if !ty.is_nan(bits) => {
            (0..parts).map(|index| part(bits, index)).map(|(byte, bits)| (byte, "EQ", bits)).collect()
        }
        Range::Within(bounds)
            if !bounds.or_zero
                && bounds
                    .ends()
                    .iter()
                    .all(|&end| number::to_f64(bounds.ty, end) * number::to_f64(bounds.ty, bits) > 0.0) =>
        {
            let [(byte, one), (_, other)] = bounds.ends().map(|end| part(end, parts - 1));
            vec![(byte, "GE", one.min(other)), (byte, "LE", one.max(other))]
        }
        _ => Vec::new(),
    }
}

/// The line that asks for a feature, or else says that Amber cannot.
fn requirement(feature: Feature) -> String {
    use Feature::*;
    let group = match feature {
        Int16 | Int64 | Float64 => "",
        Int8 | Float16 => "Float16Int8Features.",
        Buffer8 | Uniform8 | PushConstant8 => "Storage8BitFeatures.",
        Buffer16 | Uniform16 | PushConstant16 => "Storage16BitFeatures.",

        VariablePointers | BufferVariablePointers => "VariablePointerFeatures.",
        MemoryModel | MemoryModelDeviceScope => "VulkanMemoryModelFeatures.",
        _ => return format!("# This needs {feature}.\n"),
    };
    format!("DEVICE_FEATURE {group}{feature}\n")
}
