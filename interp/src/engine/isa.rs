//! Chooses the processor's vector instructions at run time, so that one binary is fast everywhere.

use fearless_simd::{Level, Simd};

use super::kernel::Loop;
use super::mask::Mask;
use super::rows::Rows;
use crate::program::Step;

/// An instruction set that this processor has. All give the same results.
#[derive(Clone, Copy)]
pub struct Isa(pub(super) Level);

impl Isa {
    /// Those that this processor has, the fastest first.
    pub fn available() -> Vec<Self> {
        let mut levels = vec![Self(Level::new())];
        #[cfg(target_arch = "x86_64")]
        levels.extend(Level::new().as_avx2().map(|avx2| Self(Level::Avx2(avx2))));
        levels.push(Self(Level::baseline()));
        levels.dedup_by_key(|isa| isa.name());
        levels
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Level::Avx512(_) => "AVX-512",
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(_) => "AVX2",
            _ => "baseline",
        }
    }

    /// Runs plain Rust, which is vectorised for this instruction set as far as it is inlined.
    #[inline(always)]
    pub(super) fn run<R>(self, work: impl FnOnce() -> R) -> R {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Level::Avx512(simd) => simd.vectorize(work),
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(simd) => simd.vectorize(work),
            _ => work(),
        }
    }

    /// The same for a loop that is called often: the choice is made now, and a call goes straight to its code.
    pub(super) fn compiled(
        self,
        work: impl Fn(&mut Rows, &Step, &Mask) + Send + Sync + 'static,
    ) -> Box<Loop> {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Level::Avx512(simd) => for_avx512(simd, work),
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(simd) => for_avx2(simd, work),
            _ => Box::new(work),
        }
    }
}

/// A closure has the instruction set of the function that it is written in.
macro_rules! compilers {
    ($($name:ident: $token:ident),*) => {$(
        fearless_simd::kernel!(
            fn $name(simd: $token, work: impl Fn(&mut Rows, &Step, &Mask) + Send + Sync + 'static) -> Box<Loop> {
                Box::new(move |rows, step, mask| work(rows, step, mask))
            }
        );
    )*};
}

compilers!(for_avx512: Avx512, for_avx2: Avx2);

impl Default for Isa {
    fn default() -> Self {
        Self(Level::new())
    }
}

impl std::fmt::Debug for Isa {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}
