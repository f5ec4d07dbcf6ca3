//! A vector clock: for each invocation, the time before which its accesses are known to be done.
//!
//! A dispatch may have millions of invocations, each of which learns nearly all that the last one knew. So a clock is a
//! radix tree that shares its branches with the clocks that it was made from, and a whole subgroup or workgroup is one node.

use std::rc::Rc;

#[derive(Clone, Default)]
pub(super) struct Clock(Option<Rc<Node>>);

struct Node {
    /// It stands for the 2^`bits` keys from `first`.
    first: u64,
    bits: u32,
    /// The time of all of them, and the latest of any.
    floor: u32,
    ceiling: u32,
    /// Later times in the lower half and in the upper.
    halves: [Clock; 2],
}

impl Clock {
    /// The times of the keys from `first`, which is a multiple of a power of two that holds them. Keys beyond them get any time.
    pub fn of(first: u64, times: &[u32]) -> Self {
        let bits = times.len().next_power_of_two().ilog2();
        if times.iter().all(|&time| time == times[0]) {
            return if times[0] == 0 {
                Self::default()
            } else {
                Self::node(first, bits, times[0], Default::default())
            };
        }
        let (lower, upper) = times.split_at(1 << (bits - 1));
        Self::of(first, lower).join(&Self::of(first + lower.len() as u64, upper))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn time(&self, key: u64) -> u32 {
        let Some(node) = self.0.as_ref().filter(|node| node.holds(key)) else { return 0 };
        if node.floor == node.ceiling {
            node.floor
        } else {
            node.floor.max(node.halves[node.half(key)].time(key))
        }
    }

    /// The later of the two times for each key. It is one of the two clocks themselves wherever it can be.
    pub fn join(&self, other: &Self) -> Self {
        let (one, two) = match (&self.0, &other.0) {
            (None, _) => return other.clone(),
            (Some(one), Some(two)) if one.bits < two.bits => return other.join(self),
            (Some(one), Some(two)) if !Rc::ptr_eq(one, two) => (one, two),
            _ => return self.clone(),
        };
        if !one.holds(two.first) {
            let bits = (one.first ^ two.first).ilog2() + 1;
            let halves = if one.first < two.first { [self, other] } else { [other, self] };
            return Self::node(one.first >> bits << bits, bits, 0, halves.map(Self::clone));
        }
        if two.ceiling <= one.floor {
            return self.clone();
        }
        let (mut floor, mut halves) = (one.floor, one.halves.clone());
        if one.bits == two.bits {
            floor = floor.max(two.floor);
            halves = [0, 1].map(|half| halves[half].join(&two.halves[half]).above(floor));
        } else {
            halves[one.half(two.first)] = halves[one.half(two.first)].join(other);
        }
        let is_result = |node: &Node| {
            (node.bits, node.floor) == (one.bits, floor)
                && node.halves.iter().zip(&halves).all(|(a, b)| a.is(b))
        };
        let known = [(other, two), (self, one)].into_iter().find(|(_, node)| is_result(node));
        known.map_or_else(|| Self::node(one.first, one.bits, floor, halves), |(clock, _)| clock.clone())
    }

    /// Whether they are the very same, which is quicker to tell than whether they are equal.
    fn is(&self, other: &Self) -> bool {
        self.0.as_ref().map(Rc::as_ptr) == other.0.as_ref().map(Rc::as_ptr)
    }

    fn above(self, floor: u32) -> Self {
        Self(self.0.filter(|node| node.ceiling > floor))
    }

    fn node(first: u64, bits: u32, floor: u32, halves: [Self; 2]) -> Self {
        let floors = halves
            .iter()
            .map(|half| half.0.as_ref().filter(|node| node.bits + 1 == bits).map_or(0, |node| node.floor));
        let floor = floor.max(floors.min().unwrap_or(0));
        let ceiling =
            halves.iter().flat_map(|half| &half.0).fold(floor, |latest, node| latest.max(node.ceiling));
        Self(Some(Rc::new(Node {
            first,
            bits,
            floor,
            ceiling,
            halves: halves.map(|half| half.above(floor)),
        })))
    }
}

impl Node {
    fn holds(&self, key: u64) -> bool {
        (key ^ self.first) >> self.bits == 0
    }

    fn half(&self, key: u64) -> usize {
        (key >> (self.bits - 1) & 1) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_join_has_the_later_time_of_each_key() {
        let mut state = 1u64;
        let mut below = |limit: u64| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (state >> 33) % limit
        };
        let mut clocks = vec![(Clock::default(), [0; 64])];
        for _ in 0..3000 {
            let length = 1 << below(5);
            let (first, variety) = (below(64 / length) * length, 1 + below(3));
            let least = below(6);
            let times = Vec::from_iter((0..length).map(|_| (least + below(variety)) as u32));
            let mut plain = [0; 64];
            plain[first as usize..][..times.len()].copy_from_slice(&times);
            clocks.push((Clock::of(first, &times), plain));

            let [(one, a), (other, b)] = [(); 2].map(|()| &clocks[below(clocks.len() as u64) as usize]);
            let (joined, plain) = (one.join(other), std::array::from_fn(|key| a[key].max(b[key])));
            assert_eq!(std::array::from_fn(|key| joined.time(key as u64)), plain);
            clocks.push((joined, plain));
        }
    }
}
