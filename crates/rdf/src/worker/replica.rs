//! A worker's copy of one space's graphs and mappings.

use arcstr::ArcStr;
use oxrdf::Triple;
use tupled_model::error::Error;

use super::conditions::Searchable;
use super::mediation::{self, Mappings, Mediator};
use crate::message::{Change, Scope};
use crate::syntax;

/// Each holds a second copy of the graphs.
const MOST_MEDIATORS: usize = 4;

/// A token's bounds on types and on graphs, and the vocabulary of the linked spaces.
type Sight = (Vec<String>, Vec<String>, ArcStr);

#[derive(Default)]
pub struct Replica {
    pub stored: Searchable,
    mappings: Mappings,
    /// The most recently used is last.
    mediators: Vec<(Sight, Mediator)>,
}

impl Replica {
    pub fn size(&self) -> usize {
        self.stored.index.size() + self.mappings.len()
    }

    pub fn apply(&mut self, change: Change, text: &str) {
        let id = match change {
            Change::Graph(head) => {
                let id = head.id;
                self.stored.index.put(head, syntax::stored(text));
                id
            }
            Change::Mapping { id, name } => {
                self.mappings.insert(id, (name, text.into()));
                return self.mediators.clear();
            }
            Change::Gone(id) if self.mappings.remove(&id).is_some() => return self.mediators.clear(),
            Change::Gone(id) => {
                self.stored.index.remove(id);
                id
            }
        };
        self.mediators.iter_mut().for_each(|(_, mediator)| mediator.note_change(id));
    }

    /// The graphs as they are stored, or with their derived triples if the scope has mediation.
    pub fn seen_by(&mut self, scope: &Scope) -> Result<&mut Searchable, Error> {
        if !scope.mediation {
            return Ok(&mut self.stored);
        }
        let position = self.prepare_mediator(scope);
        let (_, mediator) = &mut self.mediators[position];
        mediator.refresh(&mut self.stored.index, scope)?;
        Ok(&mut mediator.view)
    }

    /// The same for one graph, which need not be in the space any longer.
    pub fn triples_of(&mut self, text: &str, scope: &Scope) -> Result<Vec<Triple>, Error> {
        let triples = syntax::stored(text).collect();
        if !scope.mediation {
            return Ok(triples);
        }
        let position = self.prepare_mediator(scope);
        self.mediators[position].1.extend(None, triples, &mut self.stored.index, scope)
    }

    pub fn vocabulary(&self, scope: &Scope, with_mappings: bool) -> String {
        let mappings = self.mappings.values().filter(|_| with_mappings).map(|(_, text)| text.as_str());
        mediation::describe(&self.stored.index, scope, mappings)
    }

    /// Gives its position.
    fn prepare_mediator(&mut self, scope: &Scope) -> usize {
        let sight = (scope.access.types.clone(), scope.access.graphs.clone(), scope.vocabulary.clone());
        let mut mediator = match self.mediators.iter().position(|(known, _)| *known == sight) {
            Some(position) => self.mediators.remove(position).1,
            None => Mediator::new(&self.mappings, &scope.vocabulary),
        };
        mediator.read_vocabulary(&self.stored.index, scope);
        if self.mediators.len() == MOST_MEDIATORS {
            self.mediators.remove(0);
        }
        self.mediators.push((sight, mediator));
        self.mediators.len() - 1
    }
}
