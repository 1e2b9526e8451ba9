//! Works out what a SPARQL update would change. Only the server can make it so.
//!
//! An operation must see the ones before it, so their changes are laid over the index, and taken back at the end.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use oxrdf::{BlankNode, GraphName, NamedNode, Quad, Term, Triple};
use spareval::{DeleteInsertQuad, QueryEvaluator, QueryableDataset};
use spargebra::algebra::{GraphPattern, GraphTarget, QueryDataset};
use spargebra::{GraphUpdateOperation as Operation, Update, term};
use tupled_engine::access::Right;
use tupled_engine::error::{Code, Error, clip};

use super::Outcome;
use super::dataset::Dataset;
use super::guard::carry_on;
use super::index::Index;
use super::parsing;
use super::rewrite::conform;
use super::sparql::evaluation_error;
use crate::message::{Answer, Head, Protocol, Scope};
use crate::syntax::{Labels, push_line, require_size};
use crate::{DEFAULT_GRAPH, LONGEST_IRI, invalid};

/// A graph that the update has touched.
struct Draft {
    before: Option<(Head, Vec<Triple>)>,
    /// Each with its place in the text. `None` while the graph does not exist.
    after: Option<HashMap<Triple, usize>>,
    /// The index does not show `after` yet.
    unseen: bool,
    /// The id under which it has been laid over the index.
    laid: Option<u64>,
}

struct Plan<'a> {
    index: &'a mut Index,
    scope: &'a Scope,
    drafts: BTreeMap<String, Draft>,
    places: usize,
    /// The graphs that its outcome rests on, besides its drafts. `None` is all of them.
    read: Option<BTreeSet<String>>,
}

pub fn plan(index: &mut Index, scope: &Scope, text: &str, request: &Protocol, most: usize) -> Outcome {
    let update = parsing::update(text, request.base.as_deref())?;
    let chosen = request.dataset()?;
    let mut plan = Plan { index, scope, drafts: BTreeMap::new(), places: 0, read: Some(BTreeSet::new()) };
    let never_silent = !text.to_ascii_lowercase().contains("silent");
    let outcome = update.operations.iter().enumerate().try_for_each(|(position, operation)| {
        let source = copy_source(&update.operations[position..]).filter(|_| never_silent);
        source.map_or(Ok(()), |source| plan.require_graph(source))?;
        plan.add(operation, &update, chosen.as_ref())
    });
    let outcome = outcome.and_then(|()| plan.edits(most));
    plan.take_back();
    outcome
}

/// The parser turns `COPY` and `MOVE` into a silent `DROP` and an `INSERT`, which would empty the destination even if
/// there were no source. In a text that never says `SILENT`, nothing else gives those two.
fn copy_source(operations: &[Operation]) -> Option<&NamedNode> {
    let [Operation::Drop { silent: true, .. }, Operation::DeleteInsert { pattern, .. }, ..] = operations else {
        return None;
    };
    let GraphPattern::Graph { name: term::NamedNodePattern::NamedNode(source), .. } = &**pattern else { return None };
    Some(source)
}

fn iri_of(name: &term::GraphName) -> &str {
    if let term::GraphName::NamedNode(iri) = name { iri.as_str() } else { DEFAULT_GRAPH }
}

fn in_order(triples: &HashMap<Triple, usize>) -> impl Iterator<Item = &Triple> {
    let mut listed: Vec<_> = triples.iter().collect();
    listed.sort_unstable_by_key(|(_, place)| **place);
    listed.into_iter().map(|(triple, _)| triple)
}

impl Plan<'_> {
    fn add(&mut self, operation: &Operation, update: &Update, chosen: Option<&QueryDataset>) -> Result<(), Error> {
        match operation {
            Operation::InsertData { data } => {
                let mut labels = Labels::new("", BlankNode::default().as_str(), 0);
                data.iter().try_for_each(|quad| {
                    let triple = Triple::new(quad.subject.clone(), quad.predicate.clone(), quad.object.clone());
                    self.insert(iri_of(&quad.graph_name), labels.relabel(triple))
                })
            }
            Operation::DeleteData { data } => {
                let triple = |quad: &term::GroundQuad| {
                    Triple::new(quad.subject.clone(), quad.predicate.clone(), Term::from(quad.object.clone()))
                };
                self.delete(data.iter().map(|quad| (iri_of(&quad.graph_name).to_owned(), triple(quad))).collect())
            }
            Operation::DeleteInsert { using: Some(_), .. } if chosen.is_some() => {
                Err(invalid("the update has USING or WITH, so it cannot also have using-graph-uri parameters"))
            }
            Operation::DeleteInsert { delete, insert, using, pattern } => {
                self.scope.access.require(Right::Read)?;
                self.prepare_search();
                let dataset = Dataset::new(self.index, self.scope, chosen.or(using.as_ref()));
                dataset.asked_for.replace(Some(HashSet::default()));
                let (evaluator, base) = (QueryEvaluator::new(), update.base_iri.clone());
                let mut pattern = pattern.clone();
                conform(&mut pattern, &dataset);
                let prepared = evaluator.prepare_delete_insert(delete.clone(), insert.clone(), base, None, &pattern);
                let (mut deleted, mut inserted) = (Vec::new(), Vec::new());
                for change in prepared.execute(&dataset).map_err(evaluation_error)? {
                    match carry_on().and(change.map_err(evaluation_error))? {
                        DeleteInsertQuad::Delete(quad) => deleted.extend(placed(quad)),
                        DeleteInsertQuad::Insert(quad) => inserted.extend(placed(quad)),
                    }
                }
                self.read = self.read.take().zip(dataset.asked_for.take()).map(|(mut read, names)| {
                    let terms = names.into_iter().flat_map(|name| (&dataset).externalize_term(name));
                    let listed =
                        chosen.or(using.as_ref()).into_iter().flat_map(|graphs| graphs.default.iter().cloned());
                    let iris = terms.flat_map(NamedNode::try_from).chain(listed);
                    read.extend(iris.map(NamedNode::into_string).chain([DEFAULT_GRAPH.to_owned()]));
                    read
                });
                self.delete(deleted)?;
                inserted.into_iter().try_for_each(|(iri, triple)| self.insert(&iri, triple))
            }
            Operation::Load { silent: true, .. } => Ok(()),
            Operation::Load { .. } => Err(invalid("LOAD reaches no network or file here; use tupled import")),
            Operation::Create { silent, graph } => self.create(graph, *silent),
            Operation::Clear { silent, graph } => self.replace_all(graph, *silent, Some(HashMap::default())),
            Operation::Drop { silent, graph } => self.replace_all(graph, *silent, None),
        }
    }

    fn draft(&mut self, iri: &str) -> Result<&mut Draft, Error> {
        if !self.drafts.contains_key(iri) {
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
            self.drafts.insert(iri.into(), Draft { before, after, unseen: false, laid: None });
        }
        let draft = self.drafts.get_mut(iri).expect("it has just been added");
        draft.unseen = true;
        Ok(draft)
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

    fn insert(&mut self, iri: &str, triple: Triple) -> Result<(), Error> {
        self.draft(iri)?;
        self.places += 1;
        let place = self.places;
        self.draft(iri)?.after.get_or_insert_default().entry(triple).or_insert(place);
        Ok(())
    }

    /// While the default graph is the union, a triple has left it only once it has left every graph.
    fn delete(&mut self, mut triples: Vec<(String, Triple)>) -> Result<(), Error> {
        if self.scope.union && triples.iter().any(|(iri, _)| iri == DEFAULT_GRAPH) {
            self.read = None;
            self.prepare_search();
            let (index, dataset) = (&*self.index, Dataset::new(self.index, self.scope, None));
            let everywhere: HashSet<_> = triples.extract_if(.., |(iri, _)| iri == DEFAULT_GRAPH).collect();
            for (_, triple) in everywhere {
                let terms = [triple.subject.clone().into(), triple.predicate.clone().into(), triple.object.clone()];
                let ids = terms.map(|term: Term| index.terms.find(&term));
                let holders = index.search(ids).take_while(|_| !ids.contains(&None)).map(|quad| quad[3]);
                let holders = holders.filter(|name| dataset.sees(*name)).filter_map(|name| index.graph(name));
                triples.extend(holders.map(|graph| (graph.head.iri.clone(), triple.clone())));
            }
        }
        for (iri, triple) in triples {
            self.draft(&iri)?.after.iter_mut().for_each(|after| _ = after.remove(&triple));
        }
        Ok(())
    }

    fn require_graph(&mut self, iri: &NamedNode) -> Result<(), Error> {
        if self.draft(iri.as_str())?.after.is_some() {
            return Ok(());
        }
        Err(Error::new(Code::NotFound, format!("there is no graph <{}>; check its IRI", clip(iri.as_str()))))
    }

    fn create(&mut self, iri: &NamedNode, silent: bool) -> Result<(), Error> {
        let after = &mut self.draft(iri.as_str())?.after;
        if after.is_some() && !silent {
            let message = format!("the graph <{}> already exists; use CREATE SILENT to allow that", clip(iri.as_str()));
            return Err(Error::new(Code::Conflict, message));
        }
        after.get_or_insert_default();
        Ok(())
    }

    fn replace_all(
        &mut self,
        target: &GraphTarget,
        silent: bool,
        with: Option<HashMap<Triple, usize>>,
    ) -> Result<(), Error> {
        let iris = match target {
            GraphTarget::NamedNode(iri) if !silent => {
                self.require_graph(iri).map(|()| vec![iri.as_str().to_owned()])?
            }
            GraphTarget::NamedNode(iri) => vec![iri.as_str().to_owned()],
            GraphTarget::DefaultGraph => vec![DEFAULT_GRAPH.to_owned()],
            GraphTarget::NamedGraphs | GraphTarget::AllGraphs => {
                self.read = None;
                self.prepare_search();
                let dataset = Dataset::new(self.index, self.scope, None);
                let graphs = self.index.changed_since(0).filter(|name| dataset.sees(*name));
                let iris = graphs.filter_map(|name| Some(self.index.graph(name)?.head.iri.clone()));
                iris.filter(|iri| *target == GraphTarget::AllGraphs || iri != DEFAULT_GRAPH).collect()
            }
        };
        for iri in iris {
            let after = &mut self.draft(&iri)?.after;
            *after = after.as_ref().and(with.clone());
        }
        Ok(())
    }

    fn prepare_search(&mut self) {
        for (iri, draft) in self.drafts.iter_mut().filter(|(_, draft)| draft.unseen) {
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

    fn take_back(self) {
        for draft in self.drafts.into_values() {
            match (draft.laid, draft.before) {
                (Some(_), Some((head, triples))) => self.index.put(head, triples),
                (Some(id), None) => self.index.remove(id),
                (None, _) => {}
            }
        }
    }

    fn edits(&self, most: usize) -> Outcome {
        let (mut edits, mut texts, mut bytes) = (Vec::new(), Vec::new(), 0);
        for (iri, draft) in &self.drafts {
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
        let read = self.read.clone().map(|mut read| {
            read.extend(self.drafts.keys().cloned());
            read.into_iter().collect()
        });
        Ok((Answer { edits, read, ..Answer::default() }, texts))
    }
}

/// `None` if the quad's graph is a blank node, which no entry can be.
fn placed(quad: Quad) -> Option<(String, Triple)> {
    let iri = match &quad.graph_name {
        GraphName::NamedNode(iri) => iri.as_str(),
        GraphName::DefaultGraph => DEFAULT_GRAPH,
        GraphName::BlankNode(_) => return None,
    };
    Some((iri.to_owned(), quad.into()))
}
