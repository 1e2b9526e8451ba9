//! An index of templates, so that a change touches only the waiters and rules that it might concern.

use std::collections::BTreeSet;

use arcstr::ArcStr;
use foldhash::HashMap;
use smallvec::{SmallVec, smallvec};
use tupled_model::entry::Entry;
use tupled_model::json::{Json, text_digest};
use tupled_model::path::Path;
use tupled_model::pattern::coordinate;
use tupled_model::template::Template;
use tupled_model::type_name::lineage;

use crate::budget::Budget;
use crate::intervals::Intervals;

/// What a template is filed under.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Facet {
    /// The template has no equality or range, so every entry of the type concerns it.
    Nothing,
    Id,
    Key,
    Field(Path),
    Range(Path),
}

/// Where a template was filed. Removing it needs this.
#[derive(Debug)]
pub(crate) struct Filing {
    facet: Facet,
    /// Digests, or the two ends of a range.
    values: SmallVec<[u64; 2]>,
}

#[derive(Debug)]
struct Drawer<T> {
    facet: Facet,
    by_digest: HashMap<u64, BTreeSet<T>>,
    by_range: Intervals<T>,
}

#[derive(Debug)]
pub(crate) struct TemplateIndex<T> {
    /// By the root of each type that a template names; `*` is under the empty name.
    types: HashMap<ArcStr, Vec<Drawer<T>>>,
}

impl<T> Default for TemplateIndex<T> {
    fn default() -> TemplateIndex<T> {
        TemplateIndex { types: HashMap::default() }
    }
}

impl<T: Copy + Ord> TemplateIndex<T> {
    pub fn is_empty(&self) -> bool {
        self.types.is_empty()
    }

    pub fn insert(&mut self, template: &Template, item: T) -> Filing {
        let filing = self.least_crowded(template);
        for choice in &template.types.0 {
            let drawers = self.types.entry(choice.root().into()).or_default();
            let position = drawers.iter().position(|drawer| drawer.facet == filing.facet).unwrap_or_else(|| {
                let facet = filing.facet.clone();
                drawers.push(Drawer { facet, by_digest: HashMap::default(), by_range: Intervals::default() });
                drawers.len() - 1
            });
            let drawer = &mut drawers[position];
            match filing.facet {
                Facet::Range(_) => drawer.by_range.insert(filing.values[0], filing.values[1], item),
                _ => filing
                    .values
                    .iter()
                    .for_each(|digest| _ = drawer.by_digest.entry(*digest).or_default().insert(item)),
            }
        }
        filing
    }

    fn least_crowded(&self, template: &Template) -> Filing {
        if let Some(id) = template.narrowing.id {
            return Filing { facet: Facet::Id, values: smallvec![id.0] };
        }
        if let Some(key) = &template.narrowing.key {
            return Filing { facet: Facet::Key, values: smallvec![text_digest(key)] };
        }
        let drawers = self.types.get(template.types.0[0].root());
        let crowd = |filing: &Filing| {
            let drawer = drawers.and_then(|drawers| drawers.iter().find(|drawer| drawer.facet == filing.facet));
            let beside = |digest| drawer.and_then(|drawer| drawer.by_digest.get(digest)).map_or(0, BTreeSet::len);
            filing.values.iter().map(|digest| 1 + beside(digest)).sum::<usize>()
        };
        let equalities = template.equalities.iter().filter(|equality| !equality.digests.is_empty());
        let equality = equalities
            .map(|equality| Filing { facet: Facet::Field(equality.path.clone()), values: equality.digests[..].into() })
            .min_by_key(crowd);
        let range = || {
            let range = template.pattern.ranges().into_iter().min_by_key(|range| range.high - range.low)?;
            Some(Filing { facet: Facet::Range(range.path), values: smallvec![range.low, range.high] })
        };
        match equality {
            // An equality that many share tells them apart less well than a range of their own would.
            Some(filing) if crowd(&filing) > 16 * filing.values.len() => range().unwrap_or(filing),
            equality => equality.or_else(range).unwrap_or(Filing { facet: Facet::Nothing, values: smallvec![0] }),
        }
    }

    pub fn remove(&mut self, template: &Template, filing: &Filing, item: T) {
        for choice in &template.types.0 {
            let Some(drawers) = self.types.get_mut(choice.root()) else { continue };
            let Some(position) = drawers.iter().position(|drawer| drawer.facet == filing.facet) else { continue };
            let Drawer { by_digest, by_range, .. } = &mut drawers[position];
            if let Facet::Range(_) = filing.facet {
                by_range.remove(filing.values[0], filing.values[1], item);
            }
            for digest in &filing.values {
                if by_digest.get_mut(digest).is_some_and(|set| set.remove(&item) && set.is_empty()) {
                    by_digest.remove(digest);
                }
            }
            if by_digest.is_empty() && by_range.is_empty() {
                drawers.swap_remove(position);
            }
            if drawers.is_empty() {
                self.types.remove(choice.root());
            }
        }
    }

    /// Every item whose template might match, some perhaps more than once.
    pub fn candidates(&self, entry: &Entry, budget: &mut Budget) -> SmallVec<[T; 4]> {
        let (mut found, data) = (SmallVec::new(), Json::new(entry.data()));
        for drawer in lineage(entry.type_name()).chain([""]).filter_map(|root| self.types.get(root)).flatten() {
            let digest = match &drawer.facet {
                Facet::Nothing => Some(0),
                Facet::Id => Some(entry.id.0),
                Facet::Key => entry.key().map(text_digest),
                // Looking for each of many fields in a large entry would take too long.
                _ if data.text().len() > 1024 && budget.spend(data.text().len()).is_err() => {
                    found.extend(drawer.by_digest.values().flatten().copied().chain(drawer.by_range.all()));
                    continue;
                }
                Facet::Field(path) => path.find(data).map(Json::digest),
                Facet::Range(path) => {
                    found.extend(
                        path.find(data).and_then(coordinate).into_iter().flat_map(|at| drawer.by_range.holding(at)),
                    );
                    continue;
                }
            };
            found.extend(digest.and_then(|digest| drawer.by_digest.get(&digest)).into_iter().flatten().copied());
        }
        found
    }
}
