//! Keeps the terms of graphs that a linked space may not see out of the questions that it is asked.
//!
//! A want that has such a term is sent with that position open. More comes back then, and the join is made here.

use foldhash::{HashMap, HashSet};
use oxrdf::Term;
use tupled_model::error::Error;

use super::dataset::Dataset;
use super::excerpts::{self, Excerpt, Want, Wanted};
use super::guard::carry_on;
use super::index::Index;
use crate::message::Scope;

/// The scope is what that space may see. It may also learn the terms that the query spells, and those that it has sent.
pub fn redact(index: &Index, scope: &Scope, query: &str, wanted: &[&str], sent: &[&str]) -> Result<Vec<String>, Error> {
    let (dataset, mut its_own) = (Dataset::new(index, scope, None), HashSet::default());
    for excerpt in sent {
        its_own.extend(Excerpt::parse(excerpt)?.terms);
    }
    let may_learn = |spelling: &String| {
        carry_on()?;
        let term = excerpts::term(spelling.clone())?;
        Ok(its_own.contains(spelling) || is_seen(index, &dataset, &term) || query.contains(&term.to_string()))
    };
    let redacted = |text: &&str| {
        let wanted = Wanted::parse(text)?;
        let kept: Vec<bool> = wanted.terms.iter().map(may_learn).collect::<Result<_, Error>>()?;
        Ok(excerpts::print(&keeping(wanted, &kept)))
    };
    wanted.iter().map(redacted).collect()
}

fn is_seen(index: &Index, dataset: &Dataset<'_>, term: &Term) -> bool {
    let Some(id) = index.terms.find(term) else { return false };
    let patterns = [[Some(id), None, None], [None, Some(id), None], [None, None, Some(id)]];
    let quads = patterns.into_iter().flat_map(|pattern| index.search(pattern));
    index.graph(id).map(|_| id).into_iter().chain(quads.map(|quad| quad[3])).any(|graph| dataset.sees(graph))
}

fn keeping(Wanted { terms, wants, then, is_sequel, .. }: Wanted, kept: &[bool]) -> Wanted {
    let (mut redacted, mut renumbered) = (Wanted { is_sequel, ..Wanted::default() }, Vec::new());
    for (term, is_kept) in terms.into_iter().zip(kept) {
        renumbered.push(is_kept.then_some(redacted.terms.len()));
        redacted.terms.extend(is_kept.then_some(term));
    }
    let (keep, mut positions) = (|at: usize| renumbered.get(at).copied().flatten(), HashMap::default());
    for (original, (want, most)) in wants.into_iter().enumerate() {
        let want = match want {
            Want::Quads(terms) => Want::Quads(terms.map(|term| term.and_then(keep))),
            Want::Names(name) => Want::Names(name.and_then(keep)),
        };
        let position = *positions.entry(want).or_insert_with(|| {
            redacted.wants.push((want, 0));
            redacted.stands_for.push(Vec::new());
            redacted.wants.len() - 1
        });
        redacted.wants[position].1 = most.max(redacted.wants[position].1);
        redacted.stands_for[position].push(original);
    }
    for (predicate, others) in then {
        redacted
            .then
            .extend(keep(predicate).map(|predicate| (predicate, others.into_iter().filter_map(keep).collect())));
    }
    redacted
}
