//! Entries by id.
//!
//! Ids are nearly consecutive, so they are packed 64 to a page, with a bit for each in place of a key.

use foldhash::HashMap;

use tupled_model::entry::Entry;
use tupled_model::token::Id;

#[derive(Debug, Default)]
pub(super) struct Table {
    pages: HashMap<u64, Page>,
}

#[derive(Debug, Default)]
struct Page {
    /// The ids that have a slot.
    occupied: u64,
    live: usize,
    /// A removal leaves its slot empty, since shifting the rest would drag them all through the cache.
    slots: Vec<Option<Entry>>,
}

impl Page {
    /// Where the entry's slot is, or would go.
    #[inline]
    fn find(&self, id: Id) -> Result<usize, usize> {
        let bit = 1 << (id.0 % 64);
        let position = (self.occupied & (bit - 1)).count_ones() as usize;
        if self.occupied & bit != 0 { Ok(position) } else { Err(position) }
    }

    fn compact(&mut self) {
        self.slots.retain(Option::is_some);
        self.slots.shrink_to_fit();
        self.occupied = self.slots.iter().flatten().fold(0, |occupied, entry| occupied | 1 << (entry.id.0 % 64));
    }
}

impl Table {
    #[inline]
    pub fn get(&self, id: Id) -> Option<&Entry> {
        let page = self.pages.get(&(id.0 / 64))?;
        page.slots.get(page.find(id).ok()?)?.as_ref()
    }

    #[inline]
    pub fn insert(&mut self, entry: Entry) -> Option<Entry> {
        let page = self.pages.entry(entry.id.0 / 64).or_default();
        let position = page.find(entry.id).unwrap_or_else(|position| {
            page.occupied |= 1 << (entry.id.0 % 64);
            if page.slots.len() == page.slots.capacity() {
                // Two steps of growth, where doubling would copy a filling page four times.
                page.slots.reserve_exact(if page.slots.len() < 8 { 8 } else { 64 } - page.slots.len());
            }
            page.slots.insert(position, None);
            position
        });
        let old = page.slots[position].replace(entry);
        page.live += usize::from(old.is_none());
        old
    }

    #[inline]
    pub fn remove(&mut self, id: Id) -> Option<Entry> {
        let page = self.pages.get_mut(&(id.0 / 64))?;
        let position = page.find(id).ok()?;
        let entry = page.slots[position].take()?;
        page.live -= 1;
        if page.live == 0 {
            self.pages.remove(&(id.0 / 64));
        } else if page.live * 16 <= page.slots.capacity() {
            // A few long-lived entries must not pin a full page each.
            page.compact();
        }
        Some(entry)
    }
}
