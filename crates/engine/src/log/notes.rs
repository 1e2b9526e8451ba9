//! An entry's `progress` and `errors` are stored under keys of their own, since its status is stored whole at each renewal.

use arcstr::ArcStr;
use tupled_model::entry::Entry;

use super::keys::NOTES;

/// In the order of [`NOTES`].
pub(crate) type Notes = [Option<ArcStr>; 2];

/// Each with the subject of its key.
#[inline]
pub(crate) fn notes_of(entry: Option<&Entry>) -> [(u64, Option<&ArcStr>); 2] {
    let run = entry.and_then(|entry| entry.status().run.as_deref());
    [(NOTES[0], run.and_then(|run| run.progress.as_ref())), (NOTES[1], run.and_then(|run| run.errors.as_ref()))]
}

pub(crate) fn set_notes(entry: &mut Entry, [progress, errors]: Notes) {
    if (&progress, &errors) != (&entry.run().progress, &entry.run().errors) {
        let run = entry.run_mut();
        (run.progress, run.errors) = (progress, errors);
    }
}
