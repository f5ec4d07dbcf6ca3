//! Chooses the names to print. An author's name is kept unless it would hide another that is still
//! needed, as happens after inlining; then it gets a suffix, as in `x.1`.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::{Body, Label, Local, Module, Op, Region, Value};

pub(super) fn choose(module: &Module, body: &Body) -> (FxHashMap<Value, String>, FxHashMap<Label, String>) {
    let mut chooser = Chooser {
        body,
        values: Names::default(),
        labels: Names::default(),
        ends: Vec::new(),
        now: 0,
        regions: 0,
    };
    chooser.survey(&body.region);
    let outer = chooser.values.uses.keys().filter(|value| value.local().is_none());
    chooser.values.visible =
        outer.filter_map(|&value| Some((module.name_of(body, value)?.to_owned(), vec![value]))).collect();
    chooser.now = 0;
    chooser.region(&body.region);
    (chooser.values.chosen, chooser.labels.chosen)
}

/// One namespace. Time is an instruction's position in the walk.
struct Names<K> {
    uses: FxHashMap<K, Vec<u32>>,
    visible: FxHashMap<String, Vec<K>>,
    suffixes: FxHashMap<String, u32>,
    chosen: FxHashMap<K, String>,
}

impl<K> Default for Names<K> {
    fn default() -> Self {
        Self {
            uses: Default::default(),
            visible: Default::default(),
            suffixes: Default::default(),
            chosen: Default::default(),
        }
    }
}

impl<K: Copy + Eq + Hash> Names<K> {
    /// Names `key` for the time after `from` and up to `to`. It may not hide any of its `siblings`.
    fn open(&mut self, key: K, wanted: &str, (from, to): (u32, u32), siblings: &[K]) {
        let mut name = wanted.to_owned();
        while let Some(hidden) = self.visible.get(&name).and_then(|keys| keys.last()) {
            let uses = self.uses.get(hidden).map_or(&[][..], |uses| uses);
            let next_use = uses.get(uses.partition_point(|&time| time <= from));
            if next_use.is_none_or(|&time| time > to) && !siblings.contains(hidden) {
                break;
            }
            let suffix = self.suffixes.entry(wanted.to_owned()).or_insert(0);
            *suffix += 1;
            name = format!("{wanted}.{suffix}");
        }
        self.visible.entry(name.clone()).or_default().push(key);
        self.chosen.insert(key, name);
    }

    fn close(&mut self, key: K) {
        self.chosen.get(&key).and_then(|name| self.visible.get_mut(name)).map(Vec::pop);
    }
}

struct Chooser<'a> {
    body: &'a Body,
    values: Names<Value>,
    labels: Names<Label>,
    /// When each region ends, in the order in which they begin.
    ends: Vec<u32>,
    now: u32,
    regions: usize,
}

impl Chooser<'_> {
    fn survey(&mut self, region: &Region) {
        let index = self.ends.len();
        self.ends.push(0);
        for inst in &region.insts {
            self.now += 1;
            inst.operands
                .iter()
                .for_each(|&operand| self.values.uses.entry(operand).or_default().push(self.now));
            if matches!(inst.op, Op::Exit | Op::Continue) {
                self.labels.uses.entry(inst.label()).or_default().push(self.now);
            }
            inst.regions.iter().for_each(|inner| self.survey(inner));
        }
        self.ends[index] = self.now;
    }

    fn region(&mut self, region: &Region) {
        let end = self.ends[self.regions];
        self.regions += 1;
        self.define(&region.params, end);
        for inst in &region.insts {
            self.now += 1;
            let name = inst.op.is_construct().then(|| self.body.labels[inst.label()].as_deref()).flatten();
            if let Some(name) = name {
                let mut last = self.now;
                inst.regions.iter().for_each(|inner| inner.walk(&mut |_| last += 1));
                self.labels.open(inst.label(), name, (self.now, last), &[]);
            }
            inst.regions.iter().for_each(|inner| self.region(inner));
            if name.is_some() {
                self.labels.close(inst.label());
            }
            self.define(&inst.results, end);
        }
        let defined = region.params.iter().chain(region.insts.iter().flat_map(|inst| &inst.results));
        defined.rev().for_each(|&local| self.values.close(local.into()));
    }

    fn define(&mut self, locals: &[Local], end: u32) {
        let siblings: Vec<Value> = locals.iter().map(|&local| local.into()).collect();
        for &local in locals {
            if let Some(name) = &self.body.locals[local].name {
                self.values.open(local.into(), name, (self.now, end), &siblings);
            }
        }
    }
}
