//! The bytes behind a binding.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sxir_grammar::Scalar;
use zerocopy::{FromZeros, IntoBytes};

/// Little-endian bytes, aligned so that the engine can take them a word at a time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Buffer {
    pub(crate) words: Vec<u32>,
    size: usize,
}

impl Buffer {
    /// None if the system has no room for it.
    pub fn zeroed(size: usize) -> Option<Self> {
        Some(Self { words: u32::new_vec_zeroed(size.div_ceil(4)).ok()?, size })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.words.as_bytes()[..self.size]
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.words.as_mut_bytes()[..self.size]
    }

    #[inline]
    pub fn get(&self, ty: Scalar, offset: usize) -> u64 {
        let bytes = &self.bytes()[offset..offset + ty.bytes() as usize];
        bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
    }

    #[inline]
    pub fn set(&mut self, ty: Scalar, offset: usize, bits: u64) {
        match ty.bytes() as usize {
            4 => self.words[offset / 4] = bits as u32,
            size => self.bytes_mut()[offset..offset + size].copy_from_slice(&bits.to_le_bytes()[..size]),
        }
    }
}

impl From<&[u8]> for Buffer {
    fn from(bytes: &[u8]) -> Self {
        let mut buffer = Self { words: vec![0; bytes.len().div_ceil(4)], size: bytes.len() };
        buffer.bytes_mut().copy_from_slice(bytes);
        buffer
    }
}

impl Serialize for Buffer {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.bytes())
    }
}

impl<'de> Deserialize<'de> for Buffer {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&[u8]>::deserialize(deserializer).map(Self::from)
    }
}
