//! Finds what another space's worker wants, among the graphs that it may see.

use std::collections::BTreeSet;

use oxrdf::Term;
use tupled_model::error::Error;

use super::dataset::Dataset;
use super::excerpts::{self, Excerpt, FEW, Spellings, Want, Wanted};
use super::guard::carry_on;
use super::index::{Index, Quad};
use super::terms::TermId;
use crate::message::Scope;
use crate::syntax::require_size;

/// About what a quad takes in an excerpt, without its terms.
const QUAD_BYTES: usize = 24;

/// Gives an excerpt for each text, and then the sequels.
pub fn excerpts(index: &Index, scope: &Scope, texts: &[&str], most_bytes: usize) -> Result<Vec<String>, Error> {
    let (dataset, mut printed, mut sequels) = (Dataset::new(index, scope, None), Vec::new(), Vec::new());
    for text in texts {
        let wanted = Wanted::parse(text)?;
        let terms: Vec<Term> = wanted.terms.iter().cloned().map(excerpts::term).collect::<Result<_, _>>()?;
        let room = most_bytes.saturating_sub(printed.iter().map(String::len).sum());
        let (excerpt, subjects) = excerpt(index, &dataset, &wanted, &terms, room)?;
        printed.push(excerpts::print(&excerpt));
        sequels.extend(sequel(index, &wanted, &terms, subjects));
    }
    printed.extend(sequels);
    Ok(printed)
}

/// The subjects that were found by a predicate, with the position of the want that found each.
type Subjects = BTreeSet<(usize, TermId)>;

fn excerpt(
    index: &Index,
    dataset: &Dataset<'_>,
    wanted: &Wanted,
    terms: &[Term],
    most_bytes: usize,
) -> Result<(Excerpt, Subjects), Error> {
    let ids: Vec<_> = terms.iter().map(|term| index.terms.find(term)).collect();
    let (mut spellings, mut excerpt, mut subjects) = (Spellings::new(), Excerpt::default(), Subjects::new());
    for (position, (want, most)) in wanted.wants.iter().enumerate() {
        if want.terms().any(|at| ids[*at].is_none()) {
            continue;
        }
        let finds_subjects = matches!(want, Want::Quads([None, Some(_), ..]));
        let mut found =
            matches(index, want.map(|at| ids[*at].unwrap_or_default())).filter(|quad| dataset.sees(quad[3]));
        for quad in found.by_ref().take(*most) {
            subjects.extend((finds_subjects && subjects.len() <= FEW).then_some((position, quad[0])));
            let quad = quad.map(|id| spellings.position(id, index.terms.get(id)));
            match want {
                Want::Quads(_) => excerpt.quads.push(quad),
                Want::Names(_) => excerpt.names.push(quad[3]),
            }
            let bytes = spellings.bytes + QUAD_BYTES * (excerpt.quads.len() + excerpt.names.len());
            require_size("what matches the triple patterns", bytes, most_bytes)?;
        }
        if found.next().is_some() {
            excerpt.cut.extend(wanted.stands_for.get(position).map_or(&[position][..], Vec::as_slice));
        }
        carry_on()?;
    }
    Ok((Excerpt { terms: spellings.terms, ..excerpt }, subjects))
}

/// What the asker would want next of these subjects, if that is little.
fn sequel(index: &Index, wanted: &Wanted, terms: &[Term], subjects: Subjects) -> Option<String> {
    let (mut spellings, mut wants) = (Spellings::new(), Vec::new());
    for (position, subject) in subjects {
        let (Want::Quads([_, Some(found_by), _, graph]), most) = wanted.wants[position] else { continue };
        for other in wanted.then.iter().filter(|(predicate, _)| *predicate == found_by).flat_map(|(_, others)| others) {
            let want =
                Want::Quads([Some(index.terms.get(subject)), Some(&terms[*other]), None, graph.map(|at| &terms[at])]);
            wants.push((want.map(|term| spellings.position(*term, term)), most));
            if wants.len() > FEW {
                return None;
            }
        }
    }
    (!wants.is_empty())
        .then(|| excerpts::print(&Wanted { terms: spellings.terms, wants, is_sequel: true, ..Wanted::default() }))
}

/// A graph's name comes as a quad of nothing else.
fn matches(index: &Index, want: Want<TermId>) -> Box<dyn Iterator<Item = Quad> + '_> {
    match want {
        Want::Quads([subject, predicate, object, None]) => Box::new(index.search([subject, predicate, object])),
        Want::Quads([subject, predicate, object, Some(name)]) => index.search_graph(name, [subject, predicate, object]),
        Want::Names(None) => Box::new(index.changed_since(0).map(|name| [name; 4])),
        Want::Names(Some(name)) => Box::new(index.graph(name).map(|_| [name; 4]).into_iter()),
    }
}
