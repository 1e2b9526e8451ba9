//! Works out what a SPARQL update would change. Only the server can make it so.

mod copies;
mod drafts;

use foldhash::HashSet;
use oxrdf::{BlankNode, GraphName, NamedNode, Quad, Term, Triple};
use spareval::DeleteInsertQuad;
use spargebra::algebra::{GraphTarget, QueryDataset};
use spargebra::{GraphUpdateOperation as Operation, Update, term};
use tupled_model::access::Right;
use tupled_model::error::{Code, Error, clip};

use self::drafts::{Drafts, Triples};
use super::dataset::Dataset;
use super::expressions::{EVALUATOR, Sums};
use super::guard::carry_on;
use super::index::Index;
use super::parsing;
use super::rewrite::conform;
use super::sparql::evaluation_error;
use crate::iri::DEFAULT_GRAPH;
use crate::message::{Outcome, Protocol, Reads, Scope};
use crate::refusals::invalid;
use crate::syntax::Labels;

struct Plan<'a> {
    drafts: Drafts<'a>,
    scope: &'a Scope,
    /// What its outcome rests on, besides its drafts.
    reads: Reads,
}

pub fn plan(index: &mut Index, scope: &Scope, text: &str, request: &Protocol, most: usize) -> Outcome {
    let update = parsing::update(text, request.base.as_deref())?;
    let chosen = request.dataset()?;
    let mut plan = Plan { drafts: Drafts::new(index, scope), scope, reads: Reads::default() };
    let outcome = plan
        .add_all(text, &update, chosen.as_ref())
        .and_then(|()| plan.drafts.edits(std::mem::take(&mut plan.reads), most));
    plan.drafts.take_back();
    outcome
}

fn iri_of(name: &term::GraphName) -> &str {
    if let term::GraphName::NamedNode(iri) = name { iri.as_str() } else { DEFAULT_GRAPH }
}

impl Plan<'_> {
    fn add_all(&mut self, text: &str, update: &Update, chosen: Option<&QueryDataset>) -> Result<(), Error> {
        let (copies, mut operations) = (copies::find(text, &update.operations), update.operations.iter().enumerate());
        while let Some((position, operation)) = operations.next() {
            let copy = copies.get(&position);
            match copy.map_or(Ok(()), |copy| self.require_graph(copy.source)) {
                // Its destination is neither dropped nor added to.
                Err(error) if error.code == Code::NotFound && copy.is_some_and(|copy| copy.silent) => {
                    operations.next();
                }
                checked => checked.and_then(|()| self.add(operation, update, chosen))?,
            }
        }
        Ok(())
    }

    fn add(&mut self, operation: &Operation, update: &Update, chosen: Option<&QueryDataset>) -> Result<(), Error> {
        match operation {
            Operation::InsertData { data } => {
                let mut labels = Labels::new("", BlankNode::default().as_str(), 0);
                data.iter().try_for_each(|quad| {
                    let triple = Triple::new(quad.subject.clone(), quad.predicate.clone(), quad.object.clone());
                    self.drafts.insert(iri_of(&quad.graph_name), labels.relabel(triple))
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
                self.drafts.lay_over_index();
                let dataset = Dataset::new(self.drafts.index, self.scope, chosen.or(using.as_ref()));
                dataset.note_searches();
                let base = update.base_iri.clone();
                let mut pattern = pattern.clone();
                conform(&mut pattern, &dataset, Sums::Exact);
                let prepared = EVALUATOR.prepare_delete_insert(delete.clone(), insert.clone(), base, None, &pattern);
                let (mut deleted, mut inserted) = (Vec::new(), Vec::new());
                for change in prepared.execute(&dataset).map_err(evaluation_error)? {
                    match carry_on().and(change.map_err(evaluation_error))? {
                        DeleteInsertQuad::Delete(quad) => deleted.extend(placed(quad)),
                        DeleteInsertQuad::Insert(quad) => inserted.extend(placed(quad)),
                    }
                }
                dataset.add_searches(&mut self.reads);
                let listed = chosen.or(using.as_ref()).into_iter().flat_map(|graphs| {
                    graphs.default.iter().chain(graphs.named.iter().flatten()).map(NamedNode::as_str)
                });
                self.reads.iris.extend(listed.chain([DEFAULT_GRAPH]).map(String::from));
                self.delete(deleted)?;
                inserted.into_iter().try_for_each(|(iri, triple)| self.drafts.insert(&iri, triple))
            }
            Operation::Load { silent: true, .. } => Ok(()),
            Operation::Load { .. } => Err(invalid("LOAD reaches no network or file here; use tupled import")),
            Operation::Create { silent, graph } => self.create(graph, *silent),
            Operation::Clear { silent, graph } => self.replace_all(graph, *silent, Some(Triples::default())),
            Operation::Drop { silent, graph } => self.replace_all(graph, *silent, None),
        }
    }

    /// While the default graph is the union, a triple has left it only once it has left every graph.
    fn delete(&mut self, mut triples: Vec<(String, Triple)>) -> Result<(), Error> {
        if self.scope.union && triples.iter().any(|(iri, _)| iri == DEFAULT_GRAPH) {
            self.drafts.lay_over_index();
            let (index, dataset) = (&*self.drafts.index, Dataset::new(self.drafts.index, self.scope, None));
            let everywhere: HashSet<_> = triples.extract_if(.., |(iri, _)| iri == DEFAULT_GRAPH).collect();
            for (_, triple) in everywhere {
                self.reads.add_term(triple.predicate.to_string());
                let terms = [triple.subject.clone().into(), triple.predicate.clone().into(), triple.object.clone()];
                let ids = terms.map(|term: Term| index.terms.find(&term));
                let holders = index.search(ids).take_while(|_| !ids.contains(&None)).map(|quad| quad[3]);
                let holders = holders.filter(|name| dataset.sees(*name)).filter_map(|name| index.graph(name));
                triples.extend(holders.map(|graph| (graph.head.iri.clone(), triple.clone())));
            }
        }
        for (iri, triple) in triples {
            if let Some(after) = self.drafts.graph(&iri)? {
                after.remove(&triple);
            }
        }
        Ok(())
    }

    fn require_graph(&mut self, iri: &NamedNode) -> Result<(), Error> {
        if self.drafts.graph(iri.as_str())?.is_some() {
            return Ok(());
        }
        Err(Error::new(Code::NotFound, format!("there is no graph <{}>; check its IRI", clip(iri.as_str()))))
    }

    fn create(&mut self, iri: &NamedNode, silent: bool) -> Result<(), Error> {
        let after = self.drafts.graph(iri.as_str())?;
        if after.is_some() && !silent {
            let message = format!("the graph <{}> already exists; use CREATE SILENT to allow that", clip(iri.as_str()));
            return Err(Error::new(Code::Conflict, message));
        }
        after.get_or_insert_default();
        Ok(())
    }

    fn replace_all(&mut self, target: &GraphTarget, silent: bool, with: Option<Triples>) -> Result<(), Error> {
        let iris = match target {
            GraphTarget::NamedNode(iri) if !silent => {
                self.require_graph(iri).map(|()| vec![iri.as_str().to_owned()])?
            }
            GraphTarget::NamedNode(iri) => vec![iri.as_str().to_owned()],
            GraphTarget::DefaultGraph => vec![DEFAULT_GRAPH.to_owned()],
            GraphTarget::NamedGraphs | GraphTarget::AllGraphs => {
                self.reads.everything = true;
                self.drafts.lay_over_index();
                let dataset = Dataset::new(self.drafts.index, self.scope, None);
                let graphs = self.drafts.index.changed_since(0).filter(|name| dataset.sees(*name));
                let iris = graphs.filter_map(|name| Some(self.drafts.index.graph(name)?.head.iri.clone()));
                iris.filter(|iri| *target == GraphTarget::AllGraphs || iri != DEFAULT_GRAPH).collect()
            }
        };
        for iri in iris {
            let after = self.drafts.graph(&iri)?;
            *after = after.as_ref().and(with.clone());
        }
        Ok(())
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
