//! A buffer has one address on the reference and another on each device. A kernel sees the device's, and
//! everything else sees the reference's, so addresses in the buffers are changed on the way there and back.

use serde::{Deserialize, Serialize};
use sxir_grammar::Scalar;
use sxir_interp::{Addressed, Buffer};

/// At `byte` of the buffer `holder` goes the address of byte `offset` of the buffer `target`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Relocation {
    pub holder: usize,
    pub byte: usize,
    pub target: usize,
    pub offset: u64,
}

/// Each aligned word of 64 bits, with where it is.
fn words(buffer: &Buffer) -> impl Iterator<Item = (usize, u64)> {
    (0..).step_by(8).zip(buffer.bytes().as_chunks().0.iter().copied().map(u64::from_le_bytes))
}

/// Which buffer an address is in, or just past, and how far in.
fn locate<'a>(
    address: u64,
    addressed: &'a [Addressed],
    buffers: &[Buffer],
    start: impl Fn(&Addressed) -> u64,
) -> Option<(&'a Addressed, u64)> {
    let offsets = addressed.iter().map(|own| (own, address.wrapping_sub(start(own))));
    offsets
        .filter(|&(own, offset)| offset <= buffers[own.buffer].bytes().len() as u64)
        .min_by_key(|&(_, offset)| offset)
}

/// The reference's addresses in some buffers.
pub(super) fn find(addressed: &[Addressed], buffers: &[Buffer]) -> Vec<Relocation> {
    let all = buffers.iter().enumerate().filter(|_| !addressed.is_empty());
    let words = all.flat_map(|(holder, buffer)| words(buffer).map(move |(byte, word)| (holder, byte, word)));
    let found = words.filter_map(|(holder, byte, word)| {
        let (own, offset) = locate(word, addressed, buffers, |own| Addressed::address(own.number))?;
        Some(Relocation { holder, byte, target: own.buffer, offset })
    });
    found.collect()
}

/// Changes the device's addresses in `outputs` back. A word that was no address and has not changed is none now,
/// and nor is one where no u64 has been declared, since two small u32s can look just like one.
pub(super) fn restore(
    addressed: &[Addressed],
    addresses: &[u64],
    wide: &[(usize, usize)],
    inputs: &[Buffer],
    outputs: &mut [Buffer],
) {
    let sent = find(addressed, inputs).into_iter().map(|relocation| (relocation.holder, relocation.byte));
    for (holder, byte) in wide.iter().copied().chain(sent).filter(|_| !addresses.is_empty()) {
        let word = outputs[holder].get(Scalar::U64, byte);
        let found = locate(word, addressed, inputs, |own| addresses[own.buffer]);
        if let Some((own, offset)) = found.filter(|_| word != inputs[holder].get(Scalar::U64, byte)) {
            outputs[holder].set(Scalar::U64, byte, Addressed::address(own.number) + offset);
        }
    }
}
