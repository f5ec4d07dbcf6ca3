//! The bytes behind a binding.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sxir_grammar::{Run, Scalar};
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
        match self.bytes()[offset..offset + ty.bytes() as usize] {
            [a] => a.into(),
            [a, b] => u16::from_le_bytes([a, b]).into(),
            [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
            ref wide => u64::from_le_bytes(wide.try_into().expect("a scalar has at most 8 bytes")),
        }
    }

    #[inline]
    pub fn set(&mut self, ty: Scalar, offset: usize, bits: u64) {
        match ty.bytes() as usize {
            4 => self.words[offset / 4] = bits as u32,
            1 => self.bytes_mut()[offset] = bits as u8,
            2 => self.bytes_mut()[offset..][..2].copy_from_slice(&(bits as u16).to_le_bytes()),
            _ => self.bytes_mut()[offset..][..8].copy_from_slice(&bits.to_le_bytes()),
        }
    }

    pub fn get_run(&self, Run { ty, offset, stride, .. }: Run, values: &mut [u64]) {
        match (ty.bytes(), stride) {
            (4, 4) => values
                .iter_mut()
                .zip(&self.words[offset / 4..])
                .for_each(|(value, &word)| *value = word.into()),
            _ => values
                .iter_mut()
                .enumerate()
                .for_each(|(index, value)| *value = self.get(ty, offset + index * stride)),
        }
    }

    pub fn set_run(&mut self, Run { ty, offset, stride, .. }: Run, values: &[u64]) {
        match (ty.bytes(), stride) {
            (4, 4) => {
                self.words[offset / 4..].iter_mut().zip(values).for_each(|(word, &bits)| *word = bits as u32)
            }
            _ => values
                .iter()
                .enumerate()
                .for_each(|(index, &bits)| self.set(ty, offset + index * stride, bits)),
        }
    }

    /// Keeps only these bytes.
    pub fn keep(&mut self, bytes: std::ops::Range<usize>) {
        if bytes.start > 0 {
            self.bytes_mut().copy_within(bytes.clone(), 0);
        }
        self.size = bytes.len();
        self.words.truncate(self.size.div_ceil(4));
        self.words.as_mut_bytes()[self.size..].fill(0);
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
