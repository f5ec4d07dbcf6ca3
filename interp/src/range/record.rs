//! The ranges of what is in memory, and who wrote it.

use rustc_hash::FxHashMap;
use sxir_grammar::{Scalar, SourceLanguage, Span};

use super::formula::Formula;
use super::{Doubt, Effect, Range, Spread};
use crate::program::{Access, Geometry};

/// Cells that are made at once.
const PAGE: usize = 256;

/// What a device may leave in one buffer.
#[derive(Clone)]
pub struct Ranges {
    pub(crate) record: Record,
    /// Of each site, and of the dispatch.
    pub(crate) spans: std::sync::Arc<[Span]>,
    pub(crate) geometry: Geometry,
    /// What the kernel was written in.
    pub language: SourceLanguage,
}

/// The store that last wrote a scalar.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Writer {
    pub span: Span,
    /// Counted through the whole dispatch, a workgroup at a time.
    pub invocation: u32,
    pub description: String,
    /// Whether it had made a decision that rests on our assumption about rewritten arithmetic.
    pub assumes: bool,
}

impl Ranges {
    pub fn of(&self, ty: Scalar, byte: usize) -> Range {
        self.record.stray(ty, byte, None).map_or_else(|| self.as_written(ty, byte), Range::Open)
    }

    /// The same, if no store goes astray whose address is in doubt.
    pub fn as_written(&self, ty: Scalar, byte: usize) -> Range {
        self.record.combine(ty, byte, |range| range)
    }

    /// Notes that the host has changed the buffer from `old` to `new`. What it changed is exact.
    pub fn overwrite(&mut self, old: &[u8], new: &[u8]) {
        let granule = self.record.granule;
        for (index, _) in
            old.chunks(granule).zip(new.chunks(granule)).enumerate().filter(|(_, (old, new))| old != new)
        {
            self.record.cell_mut(index * granule).range = None;
        }
    }

    pub fn writer(&self, byte: usize) -> Option<Writer> {
        let Store { site, invocation, assumes, .. } = self.record.last_store(byte)?;
        Some(Writer {
            span: self.spans[site as usize],
            invocation,
            description: self.geometry.describe(invocation),
            assumes,
        })
    }
}

/// What is known of one memory.
#[derive(Clone)]
pub(crate) struct Record {
    /// Bytes to a cell: the narrowest access.
    granule: usize,
    pages: Vec<Vec<Cell>>,
    /// What the cells that have not been written are.
    pub blank: Range,
    /// A compiler may pass a stored value on to a load, and then rewrite across the two.
    pub keeps_formulas: bool,
    formulas: FxHashMap<usize, Formula>,
    strays: Vec<Stray>,
}

#[derive(Clone, Default)]
struct Cell {
    /// None if it is exact.
    range: Option<Box<Range>>,
    store: Store,
}

/// A store or an atomic that the reference made.
#[derive(Clone, Copy, Default)]
pub(crate) struct Store {
    /// Zero in a cell that the reference has not written.
    pub site: u32,
    pub invocation: u32,
    /// Whether the invocation had made a decision that rests on our assumption about rewritten arithmetic.
    pub assumes: bool,
    /// Whether a barrier or a fence makes it available to other invocations.
    pub is_coherent: bool,
}

/// A store that may have gone to any element of its array.
#[derive(Clone)]
struct Stray {
    scale: usize,
    bytes: std::ops::Range<usize>,
    /// For memory that each lane has to itself.
    lane: Option<usize>,
    doubt: Doubt,
}

impl Default for Record {
    fn default() -> Self {
        let (pages, blank, keeps_formulas, formulas, strays) = Default::default();
        Self { granule: 8, pages, blank, keeps_formulas, formulas, strays }
    }
}

impl Record {
    /// Makes ready for a dispatch with accesses of `granule` bytes, to a memory of `size`. What an earlier one left stays.
    pub fn renew(&mut self, granule: usize, size: usize) {
        let old = std::mem::replace(self, Self { granule: granule.min(self.granule), ..Self::default() });
        let (ty, size) = (
            Scalar::integer(8 * self.granule as u32, false),
            if old.pages.is_empty() && old.strays.is_empty() { 0 } else { size },
        );
        for byte in (0..size).step_by(self.granule) {
            let range = old
                .stray(ty, byte, None)
                .map(Range::Open)
                .or_else(|| old.cell(byte)?.range.as_deref().copied());
            range.inspect(|&range| self.cell_mut(byte).range = Some(Box::new(range)));
        }
    }

    /// Takes in what another thread has found. A cell that both have is one that atomics reach, or that a what-if does.
    pub fn merge(&mut self, other: Self) {
        self.pages.resize(self.pages.len().max(other.pages.len()), Vec::new());
        for (page, other) in self.pages.iter_mut().zip(other.pages) {
            if page.is_empty() {
                *page = other;
                continue;
            }
            for (cell, other) in page.iter_mut().zip(other) {
                let [first, second] = if cell.store.site == 0 {
                    [other, std::mem::take(cell)]
                } else {
                    [std::mem::take(cell), other]
                };
                let is_open = matches!(second.range.as_deref(), Some(Range::Open(_)));
                *cell = Cell {
                    range: if is_open { second.range } else { first.range.or(second.range) },
                    ..first
                };
            }
        }
        self.strays.extend(other.strays);
    }

    pub fn forget(&mut self, blank: Range) {
        self.pages.iter_mut().for_each(Vec::clear);
        self.formulas.clear();
        self.strays.clear();
        self.blank = blank;
    }

    /// No compiler sees from one workgroup into another.
    pub fn forget_formulas(&mut self) {
        self.formulas.clear();
    }

    pub fn is_plain(&self) -> bool {
        self.pages.is_empty() && self.strays.is_empty() && self.blank == Range::Exact
    }

    fn cell(&self, byte: usize) -> Option<&Cell> {
        self.pages.get(byte / self.granule / PAGE)?.get(byte / self.granule % PAGE)
    }

    fn cell_mut(&mut self, byte: usize) -> &mut Cell {
        let (page, place) = (byte / self.granule / PAGE, byte / self.granule % PAGE);
        if self.pages.len() <= page {
            self.pages.resize(page + 1, Vec::new());
        }
        self.pages[page].resize(PAGE, Cell::default());
        &mut self.pages[page][place]
    }

    /// The store that last wrote a byte in this dispatch.
    pub fn last_store(&self, byte: usize) -> Option<Store> {
        self.cell(byte).map(|cell| cell.store).filter(|store| store.site != 0)
    }

    /// What a load or an atomic reads.
    pub fn read(&self, ty: Scalar, byte: usize, lane: Option<usize>) -> Spread {
        let as_loaded = || self.combine(ty, byte, Range::reloaded);
        let range = self.stray(ty, byte, lane).map_or_else(as_loaded, Range::Open);
        Spread {
            range,
            formula: self.formulas.get(&byte).copied().filter(|_| !matches!(range, Range::Open(_))),
        }
    }

    /// The range of a scalar, from those of its cells as `view` sees them.
    fn combine(&self, ty: Scalar, byte: usize, view: impl Fn(Range) -> Range) -> Range {
        let of = |byte: usize| match self.cell(byte) {
            Some(Cell { range: Some(range), .. }) => view(**range),
            Some(Cell { store: Store { site: 1.., .. }, .. }) => Range::Exact,
            _ => self.blank,
        };
        let (first, mut parts) = (of(byte), (byte..byte + ty.bytes() as usize).step_by(self.granule).map(of));
        match first {
            Range::Within(bounds)
                if bounds.ty.bits() == ty.bits() && parts.clone().all(|part| part == first) =>
            {
                first
            }
            _ => parts.find_map(|part| part.doubt()).map_or(Range::Exact, |doubt| match first {
                Range::Open(_) => first,
                _ => Range::Open(Doubt { effect: Effect::Own, ..doubt }),
            }),
        }
    }

    fn stray(&self, ty: Scalar, byte: usize, lane: Option<usize>) -> Option<Doubt> {
        let reaches = |stray: &&Stray| {
            let is_hit = |byte: usize| {
                byte.checked_sub(stray.bytes.start)
                    .is_some_and(|past| past.checked_rem(stray.scale).unwrap_or(past) < stray.bytes.len())
            };
            stray.lane.is_none_or(|own| Some(own) == lane) && (byte..byte + ty.bytes() as usize).any(is_hit)
        };
        self.strays.iter().find(reaches).map(|stray| stray.doubt)
    }

    /// There is no `store` if only a device might make it.
    pub fn write(&mut self, ty: Scalar, byte: usize, spread: &Spread, store: Option<Store>) {
        for part in (byte..byte + ty.bytes() as usize).step_by(self.granule) {
            let cell = self.cell_mut(part);
            match (&mut cell.range, spread.range) {
                (range, Range::Exact) => *range = None,
                (Some(range), new) => **range = new,
                (range, new) => *range = Some(Box::new(new)),
            }
            if let Some(store) = store {
                cell.store = store;
            }
            if self.keeps_formulas {
                self.formulas.remove(&part);
            }
        }
        self.formulas.extend(spread.formula.filter(|_| self.keeps_formulas).map(|formula| (byte, formula)));
    }

    pub fn add_stray(&mut self, access: Access, ty: Scalar, lane: Option<usize>, doubt: Doubt) {
        let (scale, bytes) =
            (access.scale as usize, access.offset as usize..access.offset as usize + ty.bytes() as usize);
        if !self.has_stray(access, lane) {
            self.strays.push(Stray { scale, bytes, lane, doubt });
        }
    }

    pub fn has_stray(&self, access: Access, lane: Option<usize>) -> bool {
        self.strays.iter().any(|stray| {
            (stray.scale, stray.bytes.start, stray.lane)
                == (access.scale as usize, access.offset as usize, lane)
        })
    }
}
