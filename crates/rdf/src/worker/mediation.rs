//! Derives triples from vocabularies and mappings. Each belongs to the graph that it came from, and goes with it.

use std::collections::BTreeMap;

use foldhash::HashSet;
use oxrdf::Triple;
use spareval::QueryResults;
use spargebra::Query;
use spargebra::term::TermPattern;
use tupled_model::error::{Error, clip};

use super::conditions::{Reach, Searchable};
use super::dataset::Dataset;
use super::guard::{carry_on, forgive_memory};
use super::index::Index;
use super::sparql::{evaluate, evaluation_error};
use super::vocabulary::Vocabulary;
use super::{minted, parsing};
use crate::message::Scope;
use crate::refusals::invalid;
use crate::syntax;

/// How deep mappings may chain. Two that convert a unit each way could otherwise go on for ever.
const ROUNDS: usize = 8;

pub struct Mapping {
    text: String,
    query: Query,
    /// It makes up new terms each time, so it is applied to a graph only once.
    inventive: bool,
    reaches_other_graphs: bool,
}

impl Mapping {
    pub fn parse(text: &str) -> Result<Mapping, Error> {
        let query = parsing::query(text, None)?;
        let Query::Construct { template, pattern, dataset: None, .. } = &query else {
            return Err(invalid("it must be a CONSTRUCT query with no FROM"));
        };
        let terms = || template.iter().flat_map(|triple| [&triple.subject, &triple.object]);
        let printed = pattern.to_string();
        let inventive = terms().any(|term| matches!(term, TermPattern::BlankNode(_)))
            || printed.contains("BNODE(")
            || Reach::of(pattern) == Reach::Moment;
        Ok(Mapping { text: text.into(), inventive, reaches_other_graphs: printed.contains("GRAPH "), query })
    }

    fn apply(&self, dataset: &Dataset<'_>) -> Result<Vec<Triple>, Error> {
        let QueryResults::Graph(triples) = evaluate(&self.query, dataset)? else { return Ok(Vec::new()) };
        triples.map(|triple| carry_on().and(triple.map_err(evaluation_error))).collect()
    }
}

/// Each mapping's name and text, by id.
pub type Mappings = BTreeMap<u64, (String, String)>;

/// A space's vocabulary as N-Triples, with each of these mappings as a comment. Any number of such texts make one.
pub fn describe<'a>(stored: &Index, scope: &Scope, mappings: impl Iterator<Item = &'a str>) -> String {
    let statements = Vocabulary::statements(stored, scope).into_iter().map(|triple| format!("{triple} .\n"));
    let mut lines: Vec<_> = statements.chain(mappings.map(|text| format!("#{}\n", serde_json::json!(text)))).collect();
    lines.sort_unstable();
    lines.dedup();
    lines.concat()
}

/// What mediation makes of a space for the tokens that may read the same graphs.
pub struct Mediator {
    mappings: Vec<(String, Mapping)>,
    vocabulary: Vocabulary,
    vocabulary_clock: Option<u64>,
    /// The graphs that transactions hid when it was last used.
    hidden: Vec<u64>,
    /// Each graph with its derived triples.
    pub view: Searchable,
    /// The entries whose graphs are out of date there. `None` is all of them.
    outdated: Option<HashSet<u64>>,
}

impl Mediator {
    /// A mapping that was stored unchecked and does not parse is left out, so that it cannot stop every request.
    /// `linked` is what other spaces [describe].
    pub fn new(mappings: &Mappings, linked: &str) -> Mediator {
        let theirs = linked.lines().filter_map(|line| serde_json::from_str(line.strip_prefix('#')?).ok());
        let mut all: Vec<(String, String)> = mappings.values().cloned().collect();
        let mut known: HashSet<String> = all.iter().map(|(_, text)| text.clone()).collect();
        all.extend(
            theirs.filter(|text: &String| known.insert(text.clone())).map(|text| ("of a linked space".into(), text)),
        );
        let parse = |(name, text): (String, String)| Some((name, Mapping::parse(&text).ok()?));
        Mediator {
            mappings: all.into_iter().filter_map(parse).collect(),
            vocabulary: Vocabulary::default(),
            vocabulary_clock: None,
            hidden: Vec::new(),
            view: Searchable::default(),
            outdated: None,
        }
    }

    pub fn note_change(&mut self, id: u64) {
        let Some(outdated) = &mut self.outdated else { return };
        outdated.insert(id);
        let mostly = outdated.len() > 2 * self.view.index.graph_count() + 1024;
        if mostly || self.mappings.iter().any(|(_, mapping)| mapping.reaches_other_graphs) {
            self.forget();
        }
    }

    fn forget(&mut self) {
        (self.view, self.outdated) = (Searchable::default(), None);
    }

    pub fn read_vocabulary(&mut self, stored: &Index, scope: &Scope) {
        if self.hidden != scope.hidden {
            (self.hidden, self.vocabulary_clock) = (scope.hidden.clone(), None);
            if self.mappings.iter().any(|(_, mapping)| mapping.reaches_other_graphs) {
                self.forget();
            }
        }
        if self.vocabulary_clock.replace(stored.vocabulary_clock) != Some(stored.vocabulary_clock) {
            let mut statements = Vocabulary::statements(stored, scope);
            statements.extend(syntax::stored(&scope.vocabulary));
            let vocabulary = Vocabulary::of_graph(&statements);
            if vocabulary != self.vocabulary {
                self.vocabulary = vocabulary;
                self.forget();
            }
        }
    }

    /// Brings the view up to date. If it is stopped, the next call goes on from there.
    pub fn refresh(&mut self, stored: &mut Index, scope: &Scope) -> Result<(), Error> {
        let all = || stored.changed_since(0).filter_map(|name| Some(stored.graph(name)?.head.id)).collect();
        let mut ids: Vec<u64> = self.outdated.get_or_insert_with(all).iter().copied().collect();
        ids.sort_unstable();
        for id in ids {
            let graph = stored.name_of_entry(id).and_then(|name| Some((name, stored.graph(name)?.head.clone())));
            match graph.filter(|(_, head)| scope.may_read(head)) {
                Some((name, head)) => {
                    let triples = self.extend(Some(&head.iri), stored.triples(name).collect(), stored, scope)?;
                    self.view.index.put(head, triples);
                    forgive_memory();
                }
                None => self.view.index.remove(id),
            }
            if let Some(outdated) = &mut self.outdated {
                outdated.remove(&id);
            }
        }
        self.outdated = Some(HashSet::default());
        Ok(())
    }

    /// A graph's triples, followed by those derived from them. Without its IRI, new blank nodes get random names.
    pub fn extend(
        &self,
        iri: Option<&str>,
        mut triples: Vec<Triple>,
        stored: &mut Index,
        scope: &Scope,
    ) -> Result<Vec<Triple>, Error> {
        // A graph that has been taken or claimed no longer adds to the space's vocabulary, but is still read by its own.
        let own = Vocabulary::of_graph(&triples);
        let mut known: HashSet<Triple> = triples.iter().cloned().collect();
        let (mut unspent, mut examined): (Vec<_>, _) = (self.mappings.iter().collect(), 0);
        for round in 0.. {
            while let Some(triple) = triples.get(examined).cloned() {
                for vocabulary in [&self.vocabulary, &own] {
                    vocabulary.consequences(&triple, |new| triples.extend(known.insert(new.clone()).then_some(new)));
                }
                examined += 1;
                carry_on()?;
            }
            if round < ROUNDS && !unspent.is_empty() {
                let mapped = stored.with_guest(triples.clone(), |index, guest| {
                    apply_all(&mut unspent, iri, index, &Dataset::trying(index, scope, &[guest]))
                })?;
                triples.extend(mapped.into_iter().filter(|new| known.insert(new.clone())));
            }
            if examined == triples.len() {
                break;
            }
        }
        carry_on().map(|()| triples)
    }
}

/// Removes from `mappings` those that must not be applied again.
fn apply_all(
    mappings: &mut Vec<&(String, Mapping)>,
    iri: Option<&str>,
    index: &Index,
    dataset: &Dataset<'_>,
) -> Result<Vec<Triple>, Error> {
    let mut all = Vec::new();
    for named @ (name, mapping) in std::mem::take(mappings) {
        let mut triples = mapping.apply(dataset).map_err(|error| blame(name, error))?;
        if let Some(iri) = iri.filter(|_| mapping.inventive) {
            minted::name(&mut triples, index, &format!("{iri} {}", mapping.text));
        }
        mappings.extend((triples.is_empty() || !mapping.inventive).then_some(named));
        all.extend(triples);
    }
    Ok(all)
}

fn blame(name: &str, error: Error) -> Error {
    error.within(format_args!("the sys.mapping {:?}", clip(name)))
}
