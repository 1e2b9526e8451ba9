//! A template: which types, which data, and the options that narrow it.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arcstr::ArcStr;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::entry::Entry;
use crate::error::Error;
use crate::json::Object;
use crate::limits::Limits;
use crate::pattern::{Equality, Pattern};
use crate::token::Id;
use crate::type_name::TypeSet;

#[derive(Clone, Debug)]
pub struct Template {
    type_text: ArcStr,
    pub(crate) types: TypeSet,
    pub(crate) pattern: Pattern,
    pub(crate) narrowing: Narrowing,
    pub(crate) equalities: Vec<Equality>,
    digest: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Narrowing {
    pub id: Option<Id>,
    pub key: Option<ArcStr>,
    pub from: Option<Pattern>,
    pub graph: Option<ArcStr>,
    /// Only these entries, at these versions, sorted by id: the outcome of a test that the engine cannot run.
    pub among: Option<Arc<[(Id, u64)]>>,
    /// Only entries that a search may move: those in no lane, apart from these, which are sorted.
    pub movable_except: Option<Arc<[Id]>>,
}

impl Narrowing {
    pub(crate) fn is_empty(&self) -> bool {
        self.id.is_none()
            && self.key.is_none()
            && self.from.is_none()
            && self.graph.is_none()
            && self.among.is_none()
            && self.movable_except.is_none()
    }

    fn admits(&self, entry: &Entry) -> bool {
        let labels = entry.labels();
        self.id.is_none_or(|id| id == entry.id)
            && (self.key.is_none() || self.key == labels.key)
            && (self.graph.is_none() || self.graph.as_ref() == entry.iri())
            && self.from.as_ref().is_none_or(|from| from.matches(labels.from.as_ref().map_or("{}", |from| from.text())))
            && self.among.as_ref().is_none_or(|among| among.binary_search(&(entry.id, entry.status().version)).is_ok())
            && (self.movable_except.as_ref())
                .is_none_or(|except| labels.lane.is_none() && except.binary_search(&entry.id).is_err())
    }
}

impl Template {
    pub fn parse(types: &str, pattern: &str, narrowing: Narrowing, limits: &Limits) -> Result<Template, Error> {
        let pattern = Pattern::parse(pattern, limits).map_err(|error| error.within("pattern"))?;
        let texts = [
            Some(types),
            Some(pattern.text()),
            narrowing.key.as_deref(),
            narrowing.graph.as_deref(),
            narrowing.from.as_ref().map(Pattern::text),
        ];
        let seed = narrowing.id.unwrap_or_default().0;
        let digest = texts.into_iter().flatten().fold(seed, |digest, text| xxh3_64_with_seed(text.as_bytes(), digest));
        let equalities = pattern.equalities();
        Ok(Template { types: TypeSet::parse(types)?, type_text: types.into(), pattern, narrowing, equalities, digest })
    }

    /// Matches one entry, whatever its type.
    pub(crate) fn of_entry(id: Id) -> Template {
        Template::parse("*,sys", "{}", Narrowing { id: Some(id), ..Narrowing::default() }, &Limits::default())
            .expect("it is well formed")
    }

    pub fn type_text(&self) -> &str {
        &self.type_text
    }

    pub fn pattern(&self) -> &Pattern {
        &self.pattern
    }

    pub fn matches(&self, entry: &Entry) -> bool {
        self.types.matches(&entry.type_name) && self.matches_apart_from_type(entry)
    }

    #[inline]
    pub(crate) fn matches_apart_from_type(&self, entry: &Entry) -> bool {
        (self.narrowing.is_empty() || self.narrowing.admits(entry)) && self.pattern.matches(&entry.data)
    }

    pub(crate) fn show_members(&self, object: &mut Object<'_>) {
        object.string("type", &self.type_text).raw("pattern", self.pattern.text());
        if let Some(id) = self.narrowing.id {
            object.word("id", id.spelled());
        }
        if let Some(key) = &self.narrowing.key {
            object.string("key", key);
        }
        if let Some(from) = &self.narrowing.from {
            object.raw("from", from.text());
        }
        if let Some(graph) = &self.narrowing.graph {
            object.string("graph", graph);
        }
    }
}

impl PartialEq for Template {
    fn eq(&self, other: &Template) -> bool {
        self.digest == other.digest
            && self.type_text == other.type_text
            && self.pattern == other.pattern
            && self.narrowing == other.narrowing
    }
}

impl Eq for Template {}

impl Hash for Template {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.digest.hash(state);
    }
}
