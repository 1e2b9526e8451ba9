//! Finds what another space's worker wants, among the graphs that it may see.

use tupled_model::error::Error;

use super::dataset::Dataset;
use super::excerpts::{self, Excerpt, Spellings, Want, Wanted};
use super::guard::carry_on;
use super::index::{Index, Quad};
use super::terms::TermId;
use crate::message::Scope;
use crate::syntax::require_size;

/// About what a quad takes in an excerpt, without its terms.
const QUAD_BYTES: usize = 24;

pub fn excerpt(index: &Index, scope: &Scope, wanted: &str, most_bytes: usize) -> Result<String, Error> {
    let Wanted { terms, wants } = Wanted::parse(wanted)?;
    let ids = terms.into_iter().map(|text| Ok(index.terms.find(&excerpts::term(text)?)));
    let ids: Vec<Option<TermId>> = ids.collect::<Result<_, Error>>()?;
    let (dataset, mut spellings, mut excerpt) =
        (Dataset::new(index, scope, None), Spellings::new(), Excerpt::default());
    for (position, (want, most)) in wants.into_iter().enumerate() {
        if want.terms().any(|at| ids[*at].is_none()) {
            continue;
        }
        let want = want.map(|at| ids[*at].unwrap_or_default());
        let mut found = matches(index, want).filter(|quad| dataset.sees(quad[3]));
        for quad in found.by_ref().take(most) {
            let quad = quad.map(|id| spellings.position(id, index.terms.get(id)));
            match want {
                Want::Quads(_) => excerpt.quads.push(quad),
                Want::Names(_) => excerpt.names.push(quad[3]),
            }
            let bytes = spellings.bytes + QUAD_BYTES * (excerpt.quads.len() + excerpt.names.len());
            require_size("what matches the triple patterns", bytes, most_bytes)?;
        }
        excerpt.cut.extend(found.next().map(|_| position));
        carry_on()?;
    }
    Ok(excerpts::print(&Excerpt { terms: spellings.terms, ..excerpt }))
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
