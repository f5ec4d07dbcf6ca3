//! A layer that keeps a range beside each value, and records who wrote each output.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use sxir_grammar::target::Format;
use sxir_grammar::{Op, Scalar, Scan};

use super::Batch;
use super::mask::Mask;
use super::subgroup;
use super::what_if::Branches;
use crate::program::{Access, Kind, Memory, Program, Row, Step};
use crate::range::{
    Author, Contention, Doubt, Freedom, Latitude, Operand, Range, Ranges, Record, Rules, Spread, Store,
};
use crate::recipe::BreachKind;
use crate::scalar;

pub(crate) struct Doubts<'a> {
    latitude: Latitude<'a>,
    /// For each row, up to its last lane that is not plain. They are shared, so that a move or a what-if copies nothing.
    pub(super) rows: Vec<Option<Rc<Vec<Spread>>>>,
    /// For each memory.
    pub records: Vec<Record>,
    facts: Vec<Facts>,
    pub contention: Contention,
    /// Whether any arithmetic may be rewritten.
    has_free: bool,
    /// Whether the kernel has a race that was allowed.
    has_races: bool,
    /// The lanes that have made a decision by bounds that rest on our assumption.
    assuming: Mask,
    /// The depth of a construct until whose end the target does not promise which lanes are together.
    pub(super) apart: Option<usize>,
    pub(super) branches: Branches,
}

struct Facts {
    is_written: bool,
    is_aliased: bool,
    has_atomics: bool,
    /// Whether its atomics leave the same in any order, but for rounding.
    commutes: bool,
}

impl<'a> Doubts<'a> {
    /// Each of `buffers` is its size, and whether it is bound more than once.
    pub fn new(
        program: &Program,
        latitude: Latitude<'a>,
        buffers: &[(usize, bool)],
        earlier: Vec<Option<Ranges>>,
        has_races: bool,
    ) -> Self {
        let (mut earlier, mut records, mut facts) = (earlier.into_iter(), Vec::new(), Vec::new());
        for memory in 0..program.memories.len() {
            let mut record = earlier.next().flatten().map(|ranges| ranges.record).unwrap_or_default();
            let (size, is_aliased) = buffers.get(memory).copied().unwrap_or_default();
            let steps = || {
                program
                    .steps
                    .iter()
                    .filter(|step| step.access().is_some_and(|access| access.memory == memory))
            };
            record.renew(steps().map(|step| step.ty.bytes() as usize).min().unwrap_or(8), size);
            record.keeps_formulas = steps().any(|step| !matches!(step.kind, Kind::Store(_)));
            records.push(record);
            facts.push(Facts {
                is_written: program.may_write(memory),
                is_aliased,
                has_atomics: steps().any(|step| matches!(step.kind, Kind::Atomic(..))),
                commutes: program.atomics_commute(memory, true),
            });
        }
        let has_free =
            latitude.author == Author::Shader || program.sites.iter().any(|site| latitude.is_fast(site));
        let (rows, (assuming, apart, branches)) = (vec![None; program.chunks], Default::default());
        Self {
            latitude,
            rows,
            records,
            facts,
            contention: Contention::default(),
            has_free,
            has_races,
            assuming,
            apart,
            branches,
        }
    }

    pub(super) fn start_batch(&mut self) {
        (self.assuming, self.apart) = Default::default();
        self.branches.refuel();
        let plain = self.records.iter_mut().zip(&self.facts).filter(|(_, facts)| !facts.has_atomics);
        plain.for_each(|(record, _)| record.forget_formulas());
    }

    pub(super) fn add_stray(&mut self, access: Access, ty: Scalar, owner: Option<usize>, doubt: Doubt) {
        self.records[access.memory].add_stray(access, ty, owner, doubt);
        self.contention.astray.insert(access.memory);
    }

    pub(super) fn get(&self, row: Row, lane: usize) -> &Spread {
        self.rows[row.index()].as_ref().and_then(|row| row.get(lane)).unwrap_or(&Spread::EXACT)
    }

    /// Changes some lanes of a row, and keeps the others.
    pub(super) fn update(&mut self, row: Row, changes: impl IntoIterator<Item = (usize, Spread)>) {
        let row = &mut self.rows[row.index()];
        for (lane, spread) in changes {
            if row.is_some() || !spread.is_plain() {
                let row = Rc::make_mut(row.get_or_insert_default());
                row.resize(row.len().max(lane + 1), Spread::EXACT);
                row[lane] = spread;
            }
        }
    }
}

impl<'a> Batch<'a> {
    pub(super) fn doubts(&self) -> &Doubts<'a> {
        self.doubts.as_ref().expect("the run is for ranges")
    }

    pub(super) fn doubts_mut(&mut self) -> &mut Doubts<'a> {
        self.doubts.as_mut().expect("the run is for ranges")
    }

    fn operand(&self, step: &Step, index: usize, lane: usize) -> Operand<'_> {
        Operand {
            ty: step.arg_tys[index],
            bits: self.arg(step, index, lane),
            spread: self.doubts().get(step.args[index], lane),
        }
    }

    /// A row with what `each` gives for the active lanes.
    fn spreads(&self, mut each: impl FnMut(usize) -> Spread) -> Option<Rc<Vec<Spread>>> {
        let (mut row, lanes) = (Vec::new(), self.program.geometry.batch_lanes());
        for (lane, spread) in
            self.mask.lanes().map(|lane| (lane, each(lane))).filter(|(_, spread)| !spread.is_plain())
        {
            row.reserve_exact(lanes - row.len());
            row.resize(lane, Spread::EXACT);
            row.push(spread);
        }
        (!row.is_empty()).then(|| Rc::new(row))
    }

    /// Does to ranges what the step at `at` is about to do to values.
    pub(super) fn follow_ranges(&mut self, at: usize) {
        let (step, site) = (&self.program.steps[at], self.program.site(at));
        let (latitude, undefined) = (self.doubts().latitude, site.doubt(Freedom::Fault));
        let result = match step.kind {
            Kind::Compute(op) => self.range_of_primitive(at, op),
            Kind::Move(others) if self.exist(others) => {
                let (source, mask) = (self.doubts().rows[step.args[0].index()].clone(), self.mask);
                let changes = mask.lanes().map(|lane| {
                    (lane, source.as_ref().and_then(|source| source.get(lane).copied()).unwrap_or_default())
                });
                return self.doubts_mut().update(step.out, changes);
            }
            Kind::Move(_) => self.doubts().rows[step.args[0].index()].clone(),
            Kind::WorkgroupId(_) => None,
            Kind::Undefine(_) => self.spreads(|_| undefined.into()),
            Kind::Require(breach) if breach.kind == BreachKind::Value => {
                let breached = |lane| {
                    self.doubts()
                        .get(step.args[0], lane)
                        .range
                        .doubt()
                        .or((self.arg(step, 0, lane) == 0).then_some(undefined))
                };
                let changes =
                    Vec::from_iter(self.mask.lanes().filter_map(|lane| Some((lane, breached(lane)?.into()))));
                return self.doubts_mut().update(step.out, changes);
            }
            Kind::Forget(memory, ref name) => {
                return self.doubts_mut().records[memory]
                    .forget(name.as_ref().map_or(Range::Exact, |_| Range::Open(undefined)));
            }
            Kind::Load(access) => self.range_of_load(at, access),
            Kind::Store(access) => return self.record_store(at, access),
            Kind::Atomic(op, access) => self.record_atomic(at, op, access),
            Kind::Reduce(..) | Kind::Shuffle | Kind::BroadcastFirst => self.range_of_exchange(at),
            // Lanes that continue from different places need not rejoin, nor those that share a case.
            Kind::Continue { depth }
                if !latitude.target.reconverges && !self.mask.same(&self.frames[depth].entered) =>
            {
                return self.part(depth);
            }
            Kind::Case { depth, ref values, .. }
                if values.len() > 1 && latitude.target.format != Format::Ptx =>
            {
                return self.part(depth);
            }
            Kind::Else { depth, .. } if site.op == Op::Switch && latitude.target.format != Format::Ptx => {
                return self.part(depth);
            }
            Kind::End { depth, .. } => {
                return self.doubts_mut().apart = self.doubts().apart.filter(|&apart| apart < depth);
            }
            _ => return,
        };
        if step.out != Row::NONE {
            self.doubts_mut().rows[step.out.index()] = result;
        }
    }

    fn part(&mut self, depth: usize) {
        let apart = self.doubts_mut().apart.get_or_insert(depth);
        *apart = depth.min(*apart);
    }

    fn range_of_primitive(&mut self, at: usize, op: Op) -> Option<Rc<Vec<Spread>>> {
        let (step, site, doubts) = (&self.program.steps[at], self.program.site(at), self.doubts());
        let (count, types) = (op.info().takes.len(), [step.arg_tys[0], step.ty]);
        if step.args.iter().all(|arg| doubts.rows[arg.index()].is_none())
            && Rules::is_plain(doubts.latitude, site, op, types)
        {
            return None;
        }
        let mut rules = Rules::new(doubts.latitude, site, op, types);
        (rules.feeds_free, rules.has_twins) = (doubts.has_free, count > 1 && step.args[0] == step.args[1]);
        let mut assuming = doubts.assuming;
        let row = self.spreads(|lane| {
            let args = &[0, 1, 2].map(|index| self.operand(step, index.min(count - 1), lane))[..count];
            let result = rules.apply(args);
            if result.range == Range::Exact
                && op != Op::Select
                && args.iter().any(|arg| arg.spread.range.assumes())
            {
                assuming.insert(lane);
            }
            result
        });
        self.doubts_mut().assuming = assuming;
        row
    }

    /// A lane's own number, if each lane has this memory to itself.
    pub(super) fn owner(&self, access: Access, lane: usize) -> Option<usize> {
        self.program.names[access.name as usize].kind.is_none().then_some(lane)
    }

    fn range_of_load(&self, at: usize, access: Access) -> Option<Rc<Vec<Spread>>> {
        let (step, site, doubts) = (&self.program.steps[at], self.program.site(at), self.doubts());
        let (record, name) = (&doubts.records[access.memory], &self.program.names[access.name as usize]);
        if doubts.facts[access.memory].is_written
            && (access.is_cached || doubts.has_races && name.kind.is_some())
        {
            return self.spreads(|_| {
                site.doubt(if access.is_cached { Freedom::Cached } else { Freedom::Fault }).into()
            });
        }
        if record.is_plain() && doubts.rows[step.args[0].index()].is_none() {
            return None;
        }
        self.spreads(|lane| {
            let byte = access.byte(self.arg(step, 0, lane) as u32);
            let address = doubts.get(step.args[0], lane).range.doubt();
            match address.or_else(|| self.staleness(at, access, lane)) {
                Some(doubt) => doubt.into(),
                None => record.read(step.ty, byte, self.owner(access, lane)),
            }
        })
    }

    /// Whether barriers and fences order an access against those of other invocations. sxir declares its own
    /// buffers coherent wherever that matters, but a shader's own SPIR-V may not.
    fn is_coherent(&self, step: &Step, access: Access) -> bool {
        !self.doubts().latitude.author.is_shader()
            || matches!(step.kind, Kind::Atomic(..))
            || access.is_coherent
    }

    /// The doubt that an access has if it may miss another invocation's store to the same place. That store must be
    /// coherent to be made available, and a load must be coherent too for the store to become visible to it.
    fn staleness(&self, at: usize, access: Access, lane: usize) -> Option<Doubt> {
        if !self.doubts().latitude.author.is_shader() {
            return None;
        }
        let step = &self.program.steps[at];
        let byte = access.byte(self.arg(step, 0, lane) as u32);
        let earlier = self.doubts().records[access.memory].last_store(byte)?;
        let sees_available = !matches!(step.kind, Kind::Load(_)) || self.is_coherent(step, access);
        let is_ordered =
            earlier.invocation == self.ordering.invocation(lane) || earlier.is_coherent && sees_available;
        (!is_ordered).then(|| self.program.site(at).doubt(Freedom::Incoherent))
    }

    fn record_store(&mut self, at: usize, access: Access) {
        for lane in self.mask.lanes() {
            self.record(at, access, lane, self.stored(at, access, lane));
        }
    }

    /// What a store may leave in memory, if its address is certain.
    fn stored(&self, at: usize, access: Access, lane: usize) -> Spread {
        let site = self.program.site(at);
        let doubts = self.doubts();
        let Operand { ty, bits, spread } = self.operand(&self.program.steps[at], 1, lane);
        // Through another binding, a NaN may be read as an integer.
        if doubts.facts[access.memory].is_aliased && ty.is_nan(bits) {
            return site.doubt(Freedom::NanBits).into();
        }
        let is_exact_zero = ty.is_float() && bits & !ty.sign_bit() == 0 && spread.range == Range::Exact;
        // Without the mode, a zero has no sign to keep, even if it is a constant or has only been moved.
        if is_exact_zero && !doubts.latitude.target.modes(ty).keeps_specials {
            return spread.with_range(Range::stored_zero(ty, site.doubt(Freedom::ZeroSign)));
        }
        *spread
    }

    fn record(&mut self, at: usize, access: Access, lane: usize, spread: Spread) {
        let step = &self.program.steps[at];
        let owner = self.owner(access, lane);
        let doubts = self.doubts();
        let byte = access.byte(self.arg(step, 0, lane) as u32);
        let address = doubts.get(step.args[0], lane).range.doubt();
        let race = (doubts.has_races && owner.is_none()).then(|| self.program.site(at).doubt(Freedom::Fault));
        let doubt =
            address.or(doubts.branches.unsure(lane)).or(race).or_else(|| self.staleness(at, access, lane));
        let store = (!doubts.branches.is_supposing()).then(|| Store {
            site: step.site,
            invocation: self.ordering.invocation(lane),
            assumes: doubts.assuming.has(lane),
            is_coherent: self.is_coherent(step, access),
        });
        if let Some(doubt) = address {
            self.doubts_mut().add_stray(access, step.ty, owner, doubt);
        }
        let spread = doubt.map_or(spread, Spread::from);
        self.doubts_mut().records[access.memory].write(step.ty, byte, &spread, store);
    }

    fn record_atomic(&mut self, at: usize, op: Op, access: Access) -> Option<Rc<Vec<Spread>>> {
        let (step, site, geometry) = (&self.program.steps[at], self.program.site(at), &self.program.geometry);
        let is_buffer = matches!(self.program.memories[access.memory], Memory::Buffer(_));
        let (group, order) =
            (if is_buffer { 0 } else { self.ordering.invocation(0) }, site.doubt(Freedom::AtomicOrder));
        let rules =
            op.combiner().map(|combiner| Rules::new(self.doubts().latitude, site, combiner, [step.ty; 2]));
        let (mut changed, mut results) = (FxHashMap::default(), vec![Spread::EXACT; geometry.batch_lanes()]);
        for lane in self.mask.lanes() {
            let (byte, invocation) =
                (access.byte(self.arg(step, 0, lane) as u32), self.ordering.invocation(lane));
            let meeting = self.doubts_mut().contention.meet((access.memory, group, byte), invocation, op);
            let (facts, address) =
                (&self.doubts().facts[access.memory], self.operand(step, 0, lane).spread.range.doubt());
            let is_contended = facts.is_written && meeting.is_none_or(|own| own.is_contended);
            let commutes = !is_contended || facts.commutes || meeting.is_some_and(|own| own.commutes);
            let old = match self.staleness(at, access, lane) {
                Some(doubt) => doubt.into(),
                None => self.doubts().records[access.memory].read(step.ty, byte, None),
            };
            results[lane] = address.or(is_contended.then_some(order)).map_or(old, Spread::from);
            let bits = changed.entry(byte).or_insert_with(|| self.memories[access.memory].get(step.ty, byte));
            let args = [Operand { ty: step.ty, bits: *bits, spread: &old }, self.operand(step, 1, lane)];
            let new = match (&rules, op) {
                (_, Op::AtomicLoad) => continue,
                _ if !commutes => order.into(),
                (Some(rules), _) => {
                    *bits = rules.nominal(&args);
                    rules.apply(&args)
                }
                (None, Op::AtomicCompareExchange) => {
                    let ranges = [old.range, args[1].spread.range, self.operand(step, 2, lane).spread.range];
                    ranges.iter().find_map(Range::doubt).map_or(Spread::EXACT, Spread::from)
                }
                (None, _) => *args[1].spread,
            };
            self.record(at, access, lane, new);
        }
        self.spreads(|lane| results[lane])
    }

    fn range_of_exchange(&self, at: usize) -> Option<Rc<Vec<Spread>>> {
        let (step, site, geometry, doubts) =
            (&self.program.steps[at], self.program.site(at), &self.program.geometry, self.doubts());
        let is_apart =
            doubts.apart.is_some() || !doubts.latitude.target.reconverges && !self.mask.same(&self.everyone);
        let everywhere = doubts
            .latitude
            .of_site(site)
            .or(is_apart.then_some(Freedom::Together))
            .map(|freedom| site.doubt(freedom));
        let mut row = vec![Spread::EXACT; geometry.batch_lanes()];
        if let Kind::Reduce(op, scan) = step.kind {
            self.reduce_ranges(at, op, scan, &mut row);
        } else {
            let sources = self.subgroups.sources(step, &self.rows, &self.mask);
            for lane in self.mask.lanes() {
                let named = doubts.get(step.args[1], lane).range.doubt().ok_or(sources.of(lane));
                row[lane] = match named {
                    Ok(doubt) => doubt.into(),
                    Err(Some(source)) => doubts.get(step.args[0], source).range.into(),
                    Err(None) => site.doubt(Freedom::Fault).into(),
                };
            }
        }
        // Whether a lane that is unsure of its way takes part may change what all the others get.
        for mut run in subgroup::runs(geometry, geometry.subgroup) {
            let doubt: Option<Doubt> =
                everywhere.or_else(|| run.clone().find_map(|lane| doubts.branches.unsure(lane)));
            doubt.inspect(|&doubt| run.by_ref().for_each(|lane| row[lane] = doubt.into()));
        }
        self.spreads(|lane| row[lane])
    }

    fn reduce_ranges(&self, at: usize, op: Op, scan: Scan, row: &mut [Spread]) {
        let (step, geometry, doubts) = (&self.program.steps[at], &self.program.geometry, self.doubts());
        if doubts.rows[step.args[0].index()].is_none() && !step.ty.is_float() {
            return;
        }
        let rules = Rules::new(doubts.latitude, self.program.site(at), op, [step.ty; 2]);
        for run in subgroup::runs(
            geometry,
            if let Scan::Cluster(size) = scan { size.into() } else { geometry.subgroup },
        ) {
            // The identity of `min` and `max` is an infinity, which would only cast doubt.
            let mut so_far =
                (!matches!(op, Op::Min | Op::Max)).then(|| (scalar::identity(op, step.ty), Spread::EXACT));
            for lane in self.mask.among(run.clone()) {
                let (before, own) =
                    (so_far.map_or(Spread::EXACT, |(_, spread)| spread), self.operand(step, 0, lane));
                let first = so_far.as_ref().map_or(own, |(bits, spread)| Operand {
                    ty: step.ty,
                    bits: *bits,
                    spread,
                });
                let (bits, after) = (rules.nominal(&[first, own]), rules.apply(&[first, own]));
                (so_far, row[lane]) =
                    (Some((bits, after)), if scan == Scan::Exclusive { before } else { after });
            }
            if let (Scan::Reduce | Scan::Cluster(_), Some((_, total))) = (scan, so_far) {
                row[run].fill(total);
            }
        }
    }
}
