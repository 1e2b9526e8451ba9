//! Takes back what a cancelled request was given.

use tupled_model::entry::{Entry, State, Text};
use tupled_model::event::EventKind;
use tupled_model::time::Span;
use tupled_model::token::Id;

use super::claims::give_back;
use crate::draft::Draft;

pub(crate) fn unclaim(draft: &mut Draft, id: Id, fence: u64) {
    if let Some(entry) = draft.get(id).filter(|entry| entry.fence() == Some(fence)).cloned() {
        give_back(draft, entry, Span::ZERO);
    }
}

pub(crate) fn untake(draft: &mut Draft, entry: Entry) {
    for id in draft.rivals(&entry) {
        if draft.get(id).is_none() {
            draft.remove(EventKind::Expired, id);
        }
    }
    if draft.rivals(&entry).is_empty() {
        return draft.put(EventKind::Released, entry);
    }
    // Keys and IRIs stay unique, so it gives up its own and says what they were.
    let key = entry.key().map(|key| format!("its key {key:?}"));
    let names: Vec<_> = key.into_iter().chain(entry.iri().map(|iri| format!("its graph <{iri}>"))).collect();
    let mut entry = entry.with_text(Text { key: None, ..entry.text() });
    let iri = format!("urn:tupled:{}:{}", draft.name, entry.id);
    if let Some(graph) = &mut entry.labels_mut().graph {
        graph.iri = iri.into();
    }
    let status = entry.status_mut();
    status.state = State::Dead;
    status.error = Some(format!("its take was cancelled after {} had been used again", names.join(" or ")).into());
    draft.put(EventKind::Dead, entry);
}
