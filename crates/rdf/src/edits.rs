//! Replaces and removes whole graphs, by IRI.

use arcstr::ArcStr;
use tupled_engine::{Allowance, Draft, Space};
use tupled_model::access::{Access, Right};
use tupled_model::entry::{Entry, Graph, Serial, State};
use tupled_model::error::{Error, clip, refuse};
use tupled_model::event::EventKind;
use tupled_model::request::{OnConflict, Write};
use tupled_model::time::{Span, Time};
use tupled_model::token::Id;

pub struct Edit {
    pub iri: ArcStr,
    /// N-Triples, or `None` to remove the graph.
    pub rdf: Option<ArcStr>,
    pub ttl: Option<Span>,
}

/// All or nothing. An entry that is there keeps its type and options, apart from a `ttl` that is given,
/// and a new one has the type `graph`.
pub fn apply(space: &mut Space, edits: Vec<Edit>, access: &Access) -> Result<(), Error> {
    if let Some(reason) = &space.read_only {
        return Err(refuse!(NoPerm, "{reason}"));
    }
    space.edit(|draft| {
        let mut allowance = Allowance::new(draft.limits());
        edits.into_iter().try_for_each(|edit| apply_one(draft, edit, access, &mut allowance))?;
        draft.require_room()
    })
}

fn apply_one(draft: &mut Draft, edit: Edit, access: &Access, allowance: &mut Allowance) -> Result<(), Error> {
    let Edit { iri, rdf, ttl } = edit;
    access.require(if rdf.is_some() { Right::Write } else { Right::Take })?;
    access.require_graph(&iri)?;
    allowance.count_step()?;
    let old = draft.graph(&iri).cloned();
    if let Some(old) = &old {
        require_changeable(old, clip(&iri), access)?;
    }
    match (old, rdf.map(|rdf| Graph { iri, rdf })) {
        (Some(old), None) => draft.unset(EventKind::Deleted, old.id),
        (Some(mut entry), Some(graph)) => {
            allowance.count_written(graph.rdf.len())?;
            if let Some(end) = ttl.map(|ttl| draft.now().time.after(ttl)) {
                Draft::require_may_expire(&entry, end, access)?;
                entry.expire_at(end);
            }
            entry.labels_mut().graph = Some(graph);
            let status = entry.status_mut();
            (status.version, status.reader_position) = (status.version + 1, Serial(draft.next_serial()));
            draft.set(Some(EventKind::Updated), entry);
        }
        (None, Some(graph)) => {
            access.require_type("graph")?;
            let mut entry = Entry::plain(Id(0), "graph", "{}", Time(0));
            entry.labels_mut().graph = Some(graph);
            entry.status_mut().ttl = ttl.unwrap_or(Span::FOREVER);
            let write = Write { on_conflict: OnConflict::Error, has_ttl: ttl.is_some(), ..Write::of(entry) };
            draft.write_within(&write, access, allowance)?;
        }
        (None, None) => {}
    }
    Ok(())
}

fn require_changeable(entry: &Entry, iri: &str, access: &Access) -> Result<(), Error> {
    if !entry.is_open_to(access) {
        return Err(refuse!(NoPerm, "the graph <{iri}> has a type that this token may not use"));
    }
    Draft::require_at_home(entry)?;
    match entry.state() {
        State::Ready if entry.is_offered() => Ok(()),
        State::Ready => Err(refuse!(Conflict, "a transaction has taken the graph <{iri}>; try again once it ends")),
        state => Err(refuse!(
            Conflict,
            "the graph <{iri}> is {}; wait until it is ready, or use write or delete on entry {}",
            state.name(),
            entry.id
        )),
    }
}
