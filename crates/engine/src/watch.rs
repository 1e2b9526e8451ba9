//! An index of templates, so that a change touches only the waiters and rules that it might concern.

use std::collections::BTreeSet;

use arcstr::ArcStr;
use foldhash::HashMap;
use smallvec::{SmallVec, smallvec};

use crate::entry::Entry;
use crate::json::{Json, text_digest};
use crate::path::Path;
use crate::template::Template;
use crate::type_name::lineage;

/// What a template is filed under.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Facet {
    /// The template has no equality, so every entry of the type concerns it.
    Nothing,
    Id,
    Key,
    Field(Path),
}

impl Facet {
    fn digest(&self, entry: &Entry) -> Option<u64> {
        match self {
            Facet::Nothing => Some(0),
            Facet::Id => Some(entry.id.0),
            Facet::Key => entry.labels().key.as_deref().map(text_digest),
            Facet::Field(path) => path.find(Json::new(&entry.data)).map(Json::digest),
        }
    }
}

/// Where a template was filed. Removing it needs this.
#[derive(Debug)]
pub(crate) struct Filing {
    facet: Facet,
    digests: SmallVec<[u64; 1]>,
}

type Drawers<T> = Vec<(Facet, HashMap<u64, BTreeSet<T>>)>;

#[derive(Debug)]
pub(crate) struct Watch<T> {
    /// By the root of each type that a template names; `*` is under the empty name.
    types: HashMap<ArcStr, Drawers<T>>,
}

impl<T> Default for Watch<T> {
    fn default() -> Watch<T> {
        Watch { types: HashMap::default() }
    }
}

impl<T: Copy + Ord> Watch<T> {
    pub fn is_empty(&self) -> bool {
        self.types.is_empty()
    }

    pub fn insert(&mut self, template: &Template, item: T) -> Filing {
        let filing = self.least_crowded(template);
        for choice in &template.types.0 {
            let drawers = self.types.entry(choice.root().into()).or_default();
            let position = drawers.iter().position(|(facet, _)| *facet == filing.facet).unwrap_or_else(|| {
                drawers.push((filing.facet.clone(), HashMap::default()));
                drawers.len() - 1
            });
            for &digest in &filing.digests {
                drawers[position].1.entry(digest).or_default().insert(item);
            }
        }
        filing
    }

    fn least_crowded(&self, template: &Template) -> Filing {
        if let Some(id) = template.narrowing.id {
            return Filing { facet: Facet::Id, digests: smallvec![id.0] };
        }
        if let Some(key) = &template.narrowing.key {
            return Filing { facet: Facet::Key, digests: smallvec![text_digest(key)] };
        }
        let drawers = self.types.get(template.types.0[0].root());
        let crowd = |filing: &Filing| {
            let drawer = drawers.and_then(|drawers| drawers.iter().find(|(facet, _)| *facet == filing.facet));
            let beside = |digest| drawer.and_then(|(_, items)| items.get(digest)).map_or(0, BTreeSet::len);
            filing.digests.iter().map(|digest| 1 + beside(digest)).sum::<usize>()
        };
        let filings = template.equalities.iter().filter(|equality| !equality.digests.is_empty());
        let filings = filings
            .map(|equality| Filing { facet: Facet::Field(equality.path.clone()), digests: equality.digests.clone() });
        filings.min_by_key(crowd).unwrap_or(Filing { facet: Facet::Nothing, digests: smallvec![0] })
    }

    pub fn remove(&mut self, template: &Template, filing: &Filing, item: T) {
        for choice in &template.types.0 {
            let Some(drawers) = self.types.get_mut(choice.root()) else { continue };
            drawers.retain_mut(|(facet, items)| {
                for digest in filing.digests.iter().filter(|_| *facet == filing.facet) {
                    if items.get_mut(digest).is_some_and(|set| set.remove(&item) && set.is_empty()) {
                        items.remove(digest);
                    }
                }
                !items.is_empty()
            });
            if drawers.is_empty() {
                self.types.remove(choice.root());
            }
        }
    }

    /// Every item whose template might match, some perhaps more than once.
    pub fn candidates(&self, entry: &Entry, mut visit: impl FnMut(T)) {
        for drawers in lineage(&entry.type_name).chain([""]).filter_map(|root| self.types.get(root)) {
            for (facet, items) in drawers {
                if let Some(items) = facet.digest(entry).and_then(|digest| items.get(&digest)) {
                    items.iter().copied().for_each(&mut visit);
                }
            }
        }
    }
}
