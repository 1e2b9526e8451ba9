//! Entries by id.
//!
//! Ids are nearly consecutive, so they are packed 64 to a page with no gaps and no per-entry key.

use std::collections::VecDeque;

use foldhash::HashMap;

use crate::entry::Entry;
use crate::token::Id;

#[derive(Debug, Default)]
pub(super) struct Table {
    pages: HashMap<u64, Page>,
}

#[derive(Debug, Default)]
struct Page {
    present: u64,
    entries: VecDeque<Entry>,
}

impl Page {
    /// Where the entry is, or would go.
    #[inline]
    fn find(&self, id: Id) -> Result<usize, usize> {
        let bit = 1 << (id.0 % 64);
        let position = (self.present & (bit - 1)).count_ones() as usize;
        if self.present & bit != 0 { Ok(position) } else { Err(position) }
    }
}

impl Table {
    #[inline]
    pub fn get(&self, id: Id) -> Option<&Entry> {
        let page = self.pages.get(&(id.0 / 64))?;
        page.entries.get(page.find(id).ok()?)
    }

    pub fn insert(&mut self, entry: Entry) -> Option<Entry> {
        let page = self.pages.entry(entry.id.0 / 64).or_default();
        match page.find(entry.id) {
            Ok(position) => Some(std::mem::replace(&mut page.entries[position], entry)),
            Err(position) => {
                page.present |= 1 << (entry.id.0 % 64);
                page.entries.insert(position, entry);
                None
            }
        }
    }

    pub fn remove(&mut self, id: Id) -> Option<Entry> {
        let page = self.pages.get_mut(&(id.0 / 64))?;
        let entry = page.entries.remove(page.find(id).ok()?);
        page.present &= !(1 << (id.0 % 64));
        if page.present == 0 {
            self.pages.remove(&(id.0 / 64));
        } else if page.entries.len() * 16 <= page.entries.capacity() {
            // A few long-lived entries must not pin a full page each.
            page.entries.shrink_to_fit();
        }
        entry
    }
}
