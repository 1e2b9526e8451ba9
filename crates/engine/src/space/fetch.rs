//! `read`, `take` and `claim`.

use std::sync::Arc;

use super::{Attempt, Halt, PAGE_BYTES, Space};
use crate::access::Access;
use crate::error::Error;
use crate::history::EventKind;
use crate::limits::at_most;
use crate::request::{Fetch, Verb};
use crate::store::{Filter, Purpose, Search};
use crate::token::Id;

impl Space {
    #[inline]
    pub(super) fn fetch(
        &mut self,
        fetch: &Fetch,
        access: &Arc<Access>,
        among: Option<&[Id]>,
        out: &mut Vec<u8>,
    ) -> Attempt {
        if let Some(reader) = &fetch.reader {
            return self.read_as_reader(reader, fetch, access, out);
        }
        let purpose = if fetch.verb == Verb::Read { Purpose::Read } else { Purpose::Take };
        let filter = Filter { template: &fetch.template, purpose, caller: fetch.caller.as_ref(), access };
        let search =
            Search { filter, order: &fetch.order, want: fetch.limit.unwrap_or(1), shuffle: self.random.u64(..) };
        let hits = match among {
            Some(ids) if ids.len() <= 32 => self.store.search_among(&search, ids),
            // Sorting many candidates afresh for each of many waiters would take quadratic time.
            Some(ids) => self.store.search(&search).unwrap_or_else(|_| self.store.search_among(&search, ids)),
            None => self.store.search(&search)?,
        };
        if hits.len() < fetch.min {
            self.lack.entries = fetch.min - hits.len();
            return Err(Halt::NoMatch);
        }
        self.hand_out(fetch, hits.iter().map(|hit| hit.id), out)?;
        Ok(())
    }

    /// Gives how many fitted in the reply.
    #[inline]
    pub(super) fn hand_out(
        &mut self,
        fetch: &Fetch,
        ids: impl Iterator<Item = Id>,
        out: &mut Vec<u8>,
    ) -> Result<usize, Error> {
        let (start, mut count) = (out.len(), 0);
        for id in ids {
            if count >= fetch.min && out.len() - start > PAGE_BYTES {
                break;
            }
            if fetch.limit.is_some() {
                at_most("the reply's size in bytes", out.len() - start, self.limits.request, "--max-request")?;
                out.push(if count == 0 { b'[' } else { b',' });
            }
            self.hand_out_one(fetch, id, out);
            count += 1;
        }
        out.extend(fetch.limit.map(|_| b']'));
        Ok(count)
    }

    #[inline]
    fn hand_out_one(&mut self, fetch: &Fetch, id: Id, out: &mut Vec<u8>) {
        let now = self.now;
        match fetch.verb {
            Verb::Read => {
                self.store.get(id).expect("a search finds only what is there").show(now, out);
                self.transactions.observe_read(id);
            }
            Verb::Take => {
                let undoable = self.undo.is_some();
                let entry = self.remove(EventKind::Taken, id).expect("a search finds only what is there");
                entry.show(now, out);
                if let (Some(entry), Some(undo)) = (undoable.then(|| entry.clone()), &mut self.undo) {
                    undo.taken.push(entry);
                }
            }
            Verb::Claim { lease, counted } => self.claim(id, lease, counted, fetch.caller.as_ref(), out),
        }
    }
}
