//! Recipes that check an access against the buffer that it really has, where its type cannot.

use sxir_grammar::{Op, Scalar};

use super::BreachKind::{Behaviour, Bounds};
use super::Recipe;
use super::term::reduce;

/// From an address and some indices: the upper half of where they lead, which says which buffer, and the lower.
pub(crate) fn split_address(inputs: &[Scalar], offset: u64, strides: &[u64], known: &[u64]) -> Recipe {
    Recipe::cook(inputs, |inputs| {
        let base = inputs[0];
        let steps =
            inputs[1..].iter().zip(strides).map(|(index, &stride)| index.to(base.ty) * base.bits(stride));
        let address = steps.fold(base + base.bits(offset), |sum, step| sum + step);
        let upper = (address >> 32).to(Scalar::U32);
        // No buffer is at zero, but the comparison still finds an address that is undefined.
        let matches = known.iter().map(|&key| upper.eq(upper.bits(key))).chain([upper.ne(upper)]);
        let upper =
            upper.provided(reduce(matches, Op::BitOr), Bounds, "no buffer has the address {0}", [address; 2]);
        vec![upper, address.to(Scalar::U32)]
    })
}

/// From the byte that an address leads to: which unit of `alignment` bytes that is.
pub(crate) fn aligned(alignment: u32) -> Recipe {
    Recipe::cook(&[Scalar::U32], |inputs| {
        let (byte, text) = (inputs[0], "byte {0} of a buffer is not aligned for a scalar of {1} bytes");
        let byte =
            byte.provided((byte & (alignment - 1)).eq(0), Behaviour, text, [byte, byte.number(alignment)]);
        vec![byte >> alignment.ilog2()]
    })
}

/// Checks an index, for an access that ends at byte index·`scale` + `end` of `size`.
pub(crate) fn inside(scale: u64, end: u64, size: u64) -> Recipe {
    Recipe::cook(&[Scalar::U32], |inputs| {
        let index = inputs[0].to(Scalar::U64);
        let (reach, size) = (index * index.bits(scale) + index.bits(end), index.bits(size));
        let text = "this reaches to byte {0} of a buffer that has {1}";
        vec![inputs[0].provided(reach.le(size), Bounds, text, [reach, size])]
    })
}
