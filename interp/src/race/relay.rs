//! Follows a write to a read through invocations whose releases and acquires name some other kind of memory.
//!
//! In Vulkan's model, a read sees a write if the write is made available, that happens before an operation that makes it
//! visible, and that happens before the read. Here a release makes the kinds of memory that it names available, and an acquire
//! makes them visible. Only those two must name the write's kind. The hops between them may all name any one *other* kind,
//! provided that the two ends name that kind as well ("Location-Ordered", in the appendix "Memory Model").
//!
//! Such a relay orders only a write before a read. A later write needs happens-before in its own kind of memory.

use sxir_grammar::{Memory as Kinds, Order, Scope, Sync, Word};

use super::clock::Clock;
use super::order::{Clocks, Meeting, Turn};
use crate::program::{Kind, Program, Step};

/// The time before which a hop releases its lane's own accesses: none, since it does not make them available.
const NEVER: u32 = 0;

/// The relays of one kind of memory.
pub(super) struct Relays {
    /// Each route, with the writes that are known there to be available.
    routes: Vec<(Route, Clocks)>,
    /// For each lane, the writes that it has made visible.
    visible: Vec<Clock>,
}

/// One way for the knowledge that writes are available to travel.
#[derive(Clone, Copy)]
pub(super) struct Route {
    /// The kind of memory that was written.
    written: Kinds,
    /// The kind that every hop names.
    carrier: Kinds,
    /// How widely the writes have been made available. The route does not leave that subgroup, workgroup or dispatch.
    domain: Scope,
}

impl Relays {
    pub fn new(routes: Vec<Route>) -> Option<Self> {
        let routes = Vec::from_iter(routes.into_iter().map(|route| (route, Clocks::default())));
        (!routes.is_empty()).then_some(Self { routes, visible: Vec::new() })
    }

    pub fn start_batch(&mut self, lanes: usize) {
        self.visible = vec![Clock::default(); lanes];
        for (_, clocks) in &mut self.routes {
            clocks.start_batch(lanes);
        }
    }

    pub fn visible(&self, lane: usize) -> &Clock {
        &self.visible[lane]
    }

    /// Follows a barrier or a fence, which the `direct` clocks of the same kind of memory have followed already.
    pub fn meet(&mut self, meeting: &Meeting, sync: Sync, direct: &Clocks, now: u32) {
        let active = meeting.lanes.clone().filter(|&lane| (meeting.is_active)(lane));
        for lane in active.clone() {
            let key = meeting.first_key + (lane - meeting.lanes.start) as u64;
            self.make_available(lane, sync, &direct.seen(lane).join(&Clock::of(key, &[now])));
        }
        for (route, clocks) in &mut self.routes {
            clocks.meet(meeting, route.confine(sync), route.carrier, NEVER);
        }
        for lane in active {
            self.make_visible(lane, sync, meeting.is_barrier);
        }
    }

    /// The same for one lane's turn at an atomic.
    pub fn take_turn(&mut self, turn: &Turn, sync: Sync, direct: &Clocks, now: u32) {
        self.make_available(turn.lane, sync, &direct.seen(turn.lane).join(&Clock::of(turn.key, &[now])));
        for (route, clocks) in &mut self.routes {
            clocks.take_turn(turn, route.confine(sync), route.carrier, NEVER);
        }
        self.make_visible(turn.lane, sync, false);
    }

    /// Puts the writes that a lane has made or `seen` on each route that this operation starts.
    fn make_available(&mut self, lane: usize, sync: Sync, seen: &Clock) {
        // What has been made available in a narrow domain is made available again, in the domain of this operation.
        let mut available = seen.join(&self.visible[lane]);
        for (_, clocks) in self.routes.iter().filter(|(route, _)| route.starts_at(sync)) {
            available = available.join(clocks.seen(lane));
        }
        for (_, clocks) in self.routes.iter_mut().filter(|(route, _)| route.starts_at(sync)) {
            clocks.learn(lane, &available);
        }
    }

    fn make_visible(&mut self, lane: usize, sync: Sync, is_barrier: bool) {
        for (route, clocks) in &self.routes {
            // A barrier acquires what its lanes have released, whichever kinds it names.
            let is_pooled = is_barrier && route.carrier == route.written;
            if is_pooled || sync.order.acquires() && route.is_end(sync) {
                self.visible[lane] = self.visible[lane].join(clocks.seen(lane));
            }
        }
    }
}

impl Route {
    /// The routes that a program may use for one kind of memory. Nearly all programs have none.
    pub fn all(program: &Program, written: Kinds) -> Vec<Self> {
        if !program.steps.iter().any(Step::decides) {
            return Vec::new();
        }
        let mut ends = Vec::new();
        let mut hops = Vec::new();
        let mut barriers = Vec::new();
        // A barrier passes on whatever its lanes have released, whichever kinds it names. So it needs a route only for what
        // has been acquired by something that does not release it again.
        let mut barriers_need_routes = false;
        for (at, step) in program.steps.iter().enumerate() {
            let synchronises = matches!(step.kind, Kind::Barrier | Kind::Fence | Kind::Atomic(..));
            let Some(sync) = program.site(at).sync else { continue };
            if !synchronises || sync.order == Order::Relaxed {
                continue;
            }
            if sync.memory.has(written) {
                barriers_need_routes |= sync.order == Order::Acquire || matches!(step.kind, Kind::Atomic(..));
                ends.push(sync);
            } else if matches!(step.kind, Kind::Barrier) {
                barriers.push(sync);
            } else {
                hops.push(sync);
            }
        }
        if barriers_need_routes {
            hops.append(&mut barriers);
        }

        let mut routes = Vec::new();
        for &carrier in Kinds::ALL {
            let has_hops = carrier == written || hops.iter().any(|hop| hop.memory.has(carrier));
            for domain in [Scope::Subgroup, Scope::Workgroup, Scope::Device] {
                let route = Self { written, carrier, domain };
                // A wider route serves for this one, unless some end has exactly this scope.
                let is_needed = ends.iter().any(|sync| sync.scope == domain);
                if has_hops && is_needed && ends.iter().any(|&sync| route.starts_at(sync)) {
                    routes.push(route);
                }
            }
        }
        // The routes that the written kind itself carries only pass on what the others have delivered.
        if routes.iter().all(|route| route.carrier == written) {
            routes.clear();
        }
        routes
    }

    fn starts_at(self, sync: Sync) -> bool {
        sync.order.releases() && self.is_end(sync)
    }

    fn is_end(self, sync: Sync) -> bool {
        sync.memory.has(self.written) && sync.memory.has(self.carrier) && sync.scope >= self.domain
    }

    fn confine(self, sync: Sync) -> Sync {
        Sync { scope: sync.scope.min(self.domain), ..sync }
    }
}
