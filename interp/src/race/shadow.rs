//! The stamps of each granule of a memory.
//!
//! Neighbouring lanes mostly reach neighbouring granules. So a line of granules starts with one set of stamps, which stand
//! for consecutive invocations, and is spread out only when it is reached in some other way. Pages are made as they are needed.

use std::sync::{Mutex, MutexGuard};

use super::Stamp;
use super::watch::Slots;

/// Granules to a line, and lines to a page.
pub(super) const LINE: usize = 16;
const LINES: usize = u64::BITS as usize;

#[derive(Default)]
pub(crate) struct Shadow(Vec<Mutex<Page>>);

#[derive(Default)]
struct Page {
    lines: Vec<Stamp>,
    /// A bit for each line whose stamps are in `cells`.
    spread: u64,
    cells: Vec<Stamp>,
}

/// Holds one page at a time.
pub(super) struct Cursor<'a> {
    shadow: &'a Shadow,
    slots: usize,
    held: Option<(usize, MutexGuard<'a, Page>)>,
}

impl Shadow {
    pub fn new(slots: Option<&Slots>, bytes: usize) -> Self {
        let pages = slots.map_or(0, |slots| bytes.div_ceil(slots.granule * LINE * LINES));
        Self(std::iter::repeat_with(Mutex::default).take(pages).collect())
    }

    pub fn clear(&mut self) {
        for page in self.0.iter_mut().filter_map(|page| page.get_mut().ok()) {
            page.lines.clear();
            page.spread = 0;
        }
    }

    pub(super) fn cursor(&self, slots: usize) -> Cursor<'_> {
        Cursor { shadow: self, slots, held: None }
    }
}

impl Cursor<'_> {
    /// The page that holds a granule, and its line there.
    #[inline]
    fn find(&mut self, granule: usize) -> (&mut Page, usize) {
        let number = granule / (LINE * LINES);
        self.held.take_if(|(held, _)| *held != number);
        let (_, page) = self.held.get_or_insert_with(|| {
            let mut page = self.shadow.0[number].lock().expect("no other thread has panicked");
            page.lines.resize(LINES * self.slots, Stamp::default());
            (number, page)
        });
        (page, granule / LINE % LINES)
    }

    /// The stamps of a line's first granule, unless the line has been spread out.
    #[inline]
    pub fn line(&mut self, granule: usize) -> Option<&mut [Stamp]> {
        let slots = self.slots;
        let (page, line) = self.find(granule);
        (page.spread >> line & 1 == 0).then(|| &mut page.lines[line * slots..][..slots])
    }

    #[inline]
    pub fn cell(&mut self, granule: usize) -> &mut [Stamp] {
        let slots = self.slots;
        let (page, line) = self.find(granule);
        if page.spread >> line & 1 == 0 {
            page.spread |= 1 << line;
            page.cells.resize(LINES * LINE * slots, Stamp::default());
            let cells = page.cells[line * LINE * slots..].chunks_mut(slots).zip(0..LINE as u32);
            for (cell, place) in cells {
                for (stamp, first) in cell.iter_mut().zip(&page.lines[line * slots..]) {
                    *stamp = Stamp { invocation: first.invocation + place, ..*first };
                }
            }
        }
        &mut page.cells[granule % (LINE * LINES) * slots..][..slots]
    }
}
