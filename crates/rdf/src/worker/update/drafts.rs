//! The graphs that an update has touched.
//!
//! An operation must see the ones before it, so their changes are laid over the index, and taken back at the end.

use std::collections::BTreeMap;

use foldhash::HashMap;
use oxrdf::Triple;
use tupled_model::error::{Code, Error, clip};

use crate::iri::LONGEST_IRI;
use crate::message::{Answer, Head, Outcome, Reads, Scope};
use crate::refusals::invalid;
use crate::syntax::{push_line, require_size};
use crate::worker::index::Index;

/// Each with its place in the text.
pub type Triples = HashMap<Triple, usize>;

struct Draft {
    before: Option<(Head, Vec<Triple>)>,
    /// `None` while the graph does not exist.
    after: Option<Triples>,
    /// The index does not show `after` yet.
    unseen: bool,
    /// The id under which it has been laid over the index.
    laid: Option<u64>,
}

pub struct Drafts<'a> {
    pub index: &'a mut Index,
    scope: &'a Scope,
    by_iri: BTreeMap<String, Draft>,
    places: usize,
}

impl<'a> Drafts<'a> {
    pub fn new(index: &'a mut Index, scope: &'a Scope) -> Drafts<'a> {
        Drafts { index, scope, by_iri: BTreeMap::new(), places: 0 }
    }

    /// The graph as the update has left it so far, to be changed.
    pub fn graph(&mut self, iri: &str) -> Result<&mut Option<Triples>, Error> {
        if !self.by_iri.contains_key(iri) {
            if iri.len() > LONGEST_IRI {
                return Err(invalid(format!("a graph's IRI is at most {LONGEST_IRI} bytes long")));
            }
            self.scope.access.require_graph(iri)?;
            let stored = self.index.name_of(iri).and_then(|name| Some((name, self.index.graph(name)?.head.clone())));
            if let Some((_, head)) = &stored {
                self.require_changeable(head)?;
            }
            let before = stored.map(|(name, head)| (head, self.index.triples(name).collect::<Vec<_>>()));
            let after = before.as_ref().map(|(_, triples)| triples.iter().cloned().zip(0..).collect());
            self.places += before.as_ref().map_or(0, |(_, triples)| triples.len());
            self.by_iri.insert(iri.into(), Draft { before, after, unseen: false, laid: None });
        }
        let draft = self.by_iri.get_mut(iri).expect("it has just been added");
        draft.unseen = true;
        Ok(&mut draft.after)
    }

    fn require_changeable(&self, head: &Head) -> Result<(), Error> {
        let iri = clip(&head.iri);
        if !self.scope.may_read(head) {
            return Err(Error::new(Code::NoPerm, format!("the graph <{iri}> has a type that this token may not use")));
        }
        if !head.ready || self.scope.hidden.contains(&head.id) {
            let message =
                format!("the graph <{iri}> is not ready; wait until it is, or use write or delete on its entry");
            return Err(Error::new(Code::Conflict, message));
        }
        Ok(())
    }

    pub fn insert(&mut self, iri: &str, triple: Triple) -> Result<(), Error> {
        self.graph(iri)?;
        self.places += 1;
        let place = self.places;
        self.graph(iri)?.get_or_insert_default().entry(triple).or_insert(place);
        Ok(())
    }

    /// Must be called before the index is searched.
    pub fn lay_over_index(&mut self) {
        for (iri, draft) in self.by_iri.iter_mut().filter(|(_, draft)| draft.unseen) {
            // Real ids start from the time in milliseconds, far above any reading of the index's clock.
            let id = draft.laid.or(draft.before.as_ref().map(|(head, _)| head.id)).unwrap_or(self.index.clock + 1);
            let new = || Head { id, iri: iri.clone(), type_name: "graph".into(), ready: true, ..Head::default() };
            let head = draft.before.as_ref().map_or_else(new, |(head, _)| head.clone());
            match &draft.after {
                Some(after) => self.index.put(head, after.keys().cloned()),
                None if draft.before.is_none() && draft.laid.is_none() => continue,
                None => self.index.remove(id),
            }
            (draft.unseen, draft.laid) = (false, Some(id));
        }
    }

    pub fn take_back(self) {
        for draft in self.by_iri.into_values() {
            match (draft.laid, draft.before) {
                (Some(_), Some((head, triples))) => self.index.put(head, triples),
                (Some(id), None) => self.index.remove(id),
                (None, _) => {}
            }
        }
    }

    /// `reads` is what else the outcome rests on.
    pub fn edits(&self, mut reads: Reads, most: usize) -> Outcome {
        let (mut edits, mut texts, mut bytes) = (Vec::new(), Vec::new(), 0);
        for (iri, draft) in &self.by_iri {
            let unchanged = match (&draft.before, &draft.after) {
                (Some((_, before)), Some(after)) => {
                    before.len() == after.len() && before.iter().all(|triple| after.contains_key(triple))
                }
                (before, after) => before.is_none() && after.is_none(),
            };
            if !unchanged {
                let mut text = String::new();
                draft.after.iter().flat_map(in_order).for_each(|triple| push_line(&mut text, triple));
                bytes += iri.len() + text.len();
                require_size("the size of the graphs that the update changes", bytes, most)?;
                edits.push((iri.clone(), draft.after.is_some()));
                texts.push(text);
            }
        }
        reads.iris.extend(self.by_iri.keys().cloned());
        Ok((Answer { edits, reads, ..Answer::default() }, texts))
    }
}

fn in_order(triples: &Triples) -> impl Iterator<Item = &Triple> {
    let mut listed: Vec<_> = triples.iter().collect();
    listed.sort_unstable_by_key(|(_, place)| **place);
    listed.into_iter().map(|(triple, _)| triple)
}
