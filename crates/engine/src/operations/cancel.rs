//! Takes back what a cancelled request was given.

use tupled_model::entry::{Entry, State, Text};
use tupled_model::event::EventKind;
use tupled_model::json::Json;
use tupled_model::time::Span;
use tupled_model::token::Id;

use super::claims::give_back;
use super::inputs::carry;
use crate::change::Kind;
use crate::draft::Draft;

pub(crate) fn unclaim(draft: &mut Draft, id: Id, fence: u64) {
    if let Some(entry) = draft.get(id).filter(|entry| entry.fence() == Some(fence)).cloned() {
        give_back(draft, entry, Span::ZERO, EventKind::Released);
    }
}

pub(crate) fn untake(draft: &mut Draft, mut entry: Entry) {
    let inputs = entry.run().inputs.clone().and_then(|_| entry.run_mut().inputs.take());
    let mut as_taken = entry.clone();
    if let Some(inputs) = inputs {
        // The records of its needs may have gone with it.
        carry(&mut entry, Json::new(&inputs), |need| draft.contents().any(need.id()).is_none());
    }
    for id in draft.rivals(&entry) {
        if draft.get(id).is_none() {
            draft.remove(EventKind::Expired, id);
        }
    }
    let is_displaced = !draft.rivals(&entry).is_empty();
    if is_displaced || !entry.differs_only_in_status(&as_taken) {
        // Remembered requests may refer to its text, which the log keeps only if it sees it change under a new version.
        as_taken.status_mut().state = State::Taken;
        draft.put(Kind::Quiet, as_taken);
        entry.status_mut().version += 1;
    }
    if !is_displaced {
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
