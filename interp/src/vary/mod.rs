//! Other ways to run a kernel, each of which some device may take.

mod errors;

pub(crate) use errors::Errors;
use sxir_grammar::target::FloatModes;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Variation {
    /// The reference's own way.
    #[default]
    None,
    /// Workgroups start in another order.
    Groups(Order),
    /// Lanes take their turns at atomics and float reductions in another order, and the arms of an `if` theirs.
    Turns(Order),
    /// A workgroup's invocations are dealt to its subgroups in another order.
    Places(Order),
    /// A product and a sum are fused wherever neither is strict.
    Fused,
    /// Nothing is fused, not even an `fma`.
    Unfused,
    /// Denormal operands and results are zeros.
    Flushed,
    /// All that Vulkan allows a device with these float modes, at random: errors at the edge of each bound, rewritten
    /// arithmetic, flushing, and other orders.
    Hostile { seed: u64, modes: [FloatModes; 3] },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    Usual,
    Reversed,
    Shuffled(u64),
}

impl Variation {
    pub(crate) fn groups(self) -> Order {
        match self {
            Self::Groups(order) => order,
            Self::Hostile { seed, .. } => Order::Shuffled(seed),
            _ => Order::Usual,
        }
    }

    pub(crate) fn turns(self) -> Order {
        if let Self::Turns(order) = self {
            order
        } else if let Self::Hostile { .. } = self {
            self.groups()
        } else {
            Order::Usual
        }
    }

    pub(crate) fn places(self) -> Order {
        if let Self::Places(order) = self { order } else { Order::Usual }
    }
}

impl Order {
    /// Which of `count` things comes at `place`.
    pub(crate) fn nth(self, place: u64, count: u64) -> u64 {
        match self {
            Self::Usual => place,
            Self::Reversed => count - 1 - place,
            // Each of these is one-to-one on so many bits, and is repeated until it lands inside.
            Self::Shuffled(seed) => {
                let (bits, key) = (count.next_power_of_two().ilog2(), mix(seed, count));
                let scramble = |x: u64| {
                    let x = x.wrapping_mul(key | 1).wrapping_add(key >> 32) & ((1 << bits) - 1);
                    x ^ (x >> (bits / 2 + 1))
                };
                std::iter::successors(Some(scramble(place)), |&x| Some(scramble(x)))
                    .find(|&x| x < count)
                    .expect("it comes round")
            }
        }
    }

    pub(crate) fn arrange(self, items: impl Iterator<Item = usize>) -> Vec<usize> {
        let items = Vec::from_iter(items);
        (0..items.len() as u64).map(|place| items[self.nth(place, items.len() as u64) as usize]).collect()
    }
}

/// Bits that look random, and are the same on every host. This is SplitMix64's finish.
pub(crate) fn mix(seed: u64, value: u64) -> u64 {
    let x = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(value).wrapping_add(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}
