//! Tests that the dimensions of an array in a file agree with the type of the buffer that it fills.
//!
//! A file's scalars are taken in order, so a 3 by 4 array would fill four vectors of three without complaint, and every
//! vector but the first would be wrong. Regrouping is allowed where no element is cut in two: a flat array fills any
//! type, and a 64 by 64 matrix fills an array of vectors of four.

use sxir_grammar::Shape;

/// The dimensions of one element of a buffer, outermost first. A scalar has none, and a struct has one.
pub(crate) fn element_dimensions(shape: &Shape) -> Vec<u64> {
    let Shape::Repeat { element, .. } = without_wrappers(shape) else { return Vec::new() };
    let mut dimensions = Vec::new();
    let mut inner = without_wrappers(element);
    while let Shape::Repeat { count, element, .. } = inner {
        dimensions.push(*count);
        inner = without_wrappers(element);
    }
    if let Shape::Struct(_) = inner {
        dimensions.push(inner.scalar_count());
    }
    dimensions
}

/// A struct of one field, as a GLSL block often is, has the dimensions of that field.
fn without_wrappers(shape: &Shape) -> &Shape {
    match shape {
        Shape::Struct(fields) if fields.len() == 1 => without_wrappers(&fields[0].2),
        _ => shape,
    }
}

/// On a disagreement, returns a sentence that gives both shapes.
pub(crate) fn check_dimensions(file: &[u64], element: &[u64]) -> Result<(), String> {
    if agree(&without_ones(file), &without_ones(element)) {
        return Ok(());
    }
    Err(format!(
        "its shape is ({}), but the buffer's elements call for the shape (N, {})",
        join(file),
        join(element)
    ))
}

fn agree(file: &[u64], element: &[u64]) -> bool {
    let ([first, .., last], [_, ..]) = (file, element) else { return true };
    let file_blocks = block_sizes(file);
    let element_blocks = block_sizes(element);
    let element_size: u64 = element.iter().product();

    if file_blocks.contains(&element_size) {
        let nests = |a: u64, b: u64| a.is_multiple_of(b) || b.is_multiple_of(a);
        let is_transposed =
            element.len() == 2 && element[0] != element[1] && file.ends_with(&[element[1], element[0]]);
        return !is_transposed && file_blocks.iter().all(|&a| element_blocks.iter().all(|&b| nests(a, b)));
    }
    // A shape such as (3, N) most likely has one row for each component.
    let is_transposed = file.len() == 2 && *first == element_size;
    last.is_multiple_of(element_size) && !is_transposed
}

/// The scalars in the last dimension, in the last two, and so on.
fn block_sizes(dimensions: &[u64]) -> Vec<u64> {
    (0..dimensions.len()).map(|first| dimensions[first..].iter().product()).collect()
}

fn without_ones(dimensions: &[u64]) -> Vec<u64> {
    dimensions.iter().copied().filter(|&length| length != 1).collect()
}

fn join(dimensions: &[u64]) -> String {
    dimensions.iter().map(u64::to_string).collect::<Vec<_>>().join(", ")
}
