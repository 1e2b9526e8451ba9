//! A template: which types, which data, and the options that narrow it.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arcstr::ArcStr;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::entry::{Entry, State};
use crate::error::Error;
use crate::json::Object;
use crate::limits::Limits;
use crate::pattern::expression::Compiling;
use crate::pattern::{Equality, Pattern};
use crate::token::Id;
use crate::type_set::TypeSet;

#[derive(Clone, Debug)]
pub struct Template {
    type_text: ArcStr,
    pub types: TypeSet,
    pub pattern: Pattern,
    pub narrowing: Narrowing,
    pub equalities: Vec<Equality>,
    digest: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Narrowing {
    pub id: Option<Id>,
    pub key: Option<ArcStr>,
    pub from: Option<Pattern>,
    pub graph: Option<ArcStr>,
    /// Sorted.
    pub ids: Option<Arc<[Id]>>,
    pub cause: Option<ArcStr>,
    /// Only these entries, at these versions, sorted by id: the outcome of a test that the engine cannot run.
    pub among: Option<Arc<[(Id, u64)]>>,
    /// The text of that test, if a reader's name is to be bound to it.
    pub condition: Option<ArcStr>,
    /// Only entries that are free to leave the space: those in no lane, apart from these, which are sorted.
    pub movable_except: Option<Arc<[Id]>>,
}

impl Narrowing {
    pub fn is_empty(&self) -> bool {
        self.id.is_none()
            && self.key.is_none()
            && self.from.is_none()
            && self.graph.is_none()
            && self.ids.is_none()
            && self.cause.is_none()
            && self.among.is_none()
            && self.movable_except.is_none()
    }

    fn admits(&self, entry: &Entry) -> bool {
        self.id.is_none_or(|id| id == entry.id)
            && (self.key.is_none() || self.key.as_deref() == entry.key())
            && (self.graph.is_none() || self.graph.as_ref() == entry.iri())
            && self.ids.as_ref().is_none_or(|ids| ids.binary_search(&entry.id).is_ok())
            && self.cause.as_ref().is_none_or(|wanted| wanted == cause(entry))
            && self.among.as_ref().is_none_or(|among| among.binary_search(&(entry.id, entry.status().version)).is_ok())
            && (self.movable_except.as_ref())
                .is_none_or(|except| entry.lane().is_none() && except.binary_search(&entry.id).is_err())
    }
}

impl Template {
    pub fn parse(types: &str, pattern: &str, limits: &Limits) -> Result<Template, Error> {
        let pattern = Pattern::parse(pattern, limits, Compiling::Allowed).map_err(|error| error.within("pattern"))?;
        Template::new(types, pattern, Narrowing::default())
    }

    pub fn new(types: &str, pattern: Pattern, narrowing: Narrowing) -> Result<Template, Error> {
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
    pub fn of_entry(id: Id) -> Template {
        let any = Pattern::parse("{}", &Limits::default(), Compiling::Allowed).expect("it is well formed");
        Template::new("*,sys", any, Narrowing { id: Some(id), ..Narrowing::default() }).expect("it is well formed")
    }

    pub fn type_text(&self) -> &str {
        &self.type_text
    }

    pub fn pattern(&self) -> &Pattern {
        &self.pattern
    }

    /// Equal for templates that are.
    pub fn digest(&self) -> u64 {
        self.digest
    }

    /// Roughly the bytes of memory that it keeps in use.
    pub fn weight(&self) -> usize {
        let from = self.narrowing.from.as_ref().map_or(0, Pattern::weight);
        let ids = self.narrowing.ids.as_deref().map_or(0, size_of_val);
        size_of::<Template>() + 4 * self.type_text.len() + self.pattern.weight() + from + ids
    }

    /// It takes as long as it takes. Under a space's lock, match through the budget.
    pub fn matches(&self, entry: &Entry) -> bool {
        self.types.matches(entry.type_name()) && self.narrowing_admits(entry) && self.patterns_match(entry)
    }

    #[inline]
    pub fn narrowing_admits(&self, entry: &Entry) -> bool {
        self.narrowing.is_empty() || self.narrowing.admits(entry)
    }

    #[inline]
    pub fn patterns_match(&self, entry: &Entry) -> bool {
        self.narrowing.from.as_ref().is_none_or(|from| from.matches(writer(entry)))
            && self.pattern.matches(entry.data())
    }

    /// About how many nanoseconds [`Template::patterns_match`] can take, at worst.
    #[inline]
    pub fn cost(&self, entry: &Entry) -> usize {
        let from = self.narrowing.from.as_ref().map_or(0, |from| from.cost(writer(entry).len()));
        self.pattern.cost(entry.data().len()).saturating_add(from)
    }

    pub fn render_members(&self, object: &mut Object<'_>) {
        let Narrowing { id, key, from, graph, .. } = &self.narrowing;
        object.string("type", &self.type_text).raw("pattern", self.pattern.text());
        object.optional("id", id.map(|id| id.to_string()).as_deref()).optional("key", key.as_deref());
        object.optional_raw("from", from.as_ref().map(Pattern::text)).optional("graph", graph.as_deref());
    }
}

/// What the pattern in `from` is tried on.
pub fn writer(entry: &Entry) -> &str {
    entry.labels().from.as_ref().map_or("{}", |from| from.text())
}

/// The last line of an entry's error, which is where a traceback says what went wrong. It is never empty, so that
/// an unset variable selects nothing.
pub fn cause(entry: &Entry) -> &str {
    const LONGEST: usize = 240;
    // Its error names the need, which would give each job of a long chain a cause of its own.
    if entry.state() == State::Dead && entry.run().failed_need.is_some() {
        return "(a need has failed)";
    }
    let error = entry.status().error.as_deref().unwrap_or_default().trim_end();
    match error.rsplit('\n').next().unwrap_or_default().trim_start() {
        "" => "(none)",
        line => line[..line.floor_char_boundary(LONGEST)].trim_end(),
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
