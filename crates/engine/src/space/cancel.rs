//! `cancel`: ends a wait, bars a request that has not come, or takes back what one was given.

use std::sync::Arc;

use super::repeats::{Fate, Undo};
use super::{Attempt, OK, Space};
use crate::entry::{Entry, Graph, State};
use crate::history::EventKind;
use crate::request::RequestId;
use crate::time::Span;

impl Space {
    pub(super) fn cancel(&mut self, id: &RequestId, out: &mut Vec<u8>) -> Attempt {
        out.extend_from_slice(OK);
        let counter = id.counter.unwrap_or(0);
        match self.repeats.memos.get(&id.name).map(|memo| (memo.counter, &memo.fate)) {
            Some((latest, _)) if latest > counter => return Ok(()),
            Some((_, Fate::Waiting(arrival))) => {
                self.waiters.take(*arrival).into_iter().for_each(|waiter| self.time_out(waiter))
            }
            Some((latest, Fate::Done(..))) if latest == counter => match self.repeats.take_undo(&id.name, self.now) {
                Some(undo) => self.take_back(*undo),
                None => return Ok(()),
            },
            _ => {}
        }
        self.settle_memo(id, Fate::Cancelled, true);
        Ok(())
    }

    fn take_back(&mut self, undo: Undo) {
        for (id, fence) in undo.claimed {
            if let Some(entry) = self.store.get(id).filter(|entry| entry.fence() == Some(fence)).cloned() {
                self.give_back(entry, Span::ZERO);
            }
        }
        if let Some((reader, turns)) = &undo.read {
            self.owe(reader, turns);
        }
        match undo.txn {
            Some(txn) => self.untake_in_transaction(txn, undo.taken),
            None => undo.taken.into_iter().for_each(|entry| self.put_back(entry)),
        }
    }

    fn put_back(&mut self, mut entry: Entry) {
        // It keeps its turn, which readers may have looked past.
        self.reader_hints.clear();
        let expired: Vec<_> =
            self.store.rivals(&entry).filter(|rival| rival.is_expired(self.now.time)).map(|rival| rival.id).collect();
        expired.into_iter().for_each(|id| _ = self.remove(EventKind::Expired, id));
        if self.store.rivals(&entry).next().is_none() {
            return self.put(EventKind::Released, entry);
        }
        // Keys and IRIs stay unique, so it gives up its own and says what they were.
        let iri = format!("urn:tupled:{}:{}", self.name, entry.id);
        let labels = entry.labels_mut();
        let key = labels.key.take().map(|key| format!("its key {key:?}"));
        let graph = labels
            .graph
            .as_mut()
            .map(|graph| std::mem::replace(graph, Arc::new(Graph { iri: iri.into(), rdf: graph.rdf.clone() })));
        let names: Vec<_> = key.into_iter().chain(graph.map(|graph| format!("its graph <{}>", graph.iri))).collect();
        let status = entry.status_mut();
        status.state = State::Dead;
        status.error = Some(format!("its take was cancelled after {} had been used again", names.join(" or ")).into());
        self.put(EventKind::Dead, entry);
    }
}
