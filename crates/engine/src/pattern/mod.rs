//! Patterns: JSON by example, with `$` operators.

mod parse;
mod reasons;

use std::cmp::Ordering;

use smallvec::SmallVec;

use crate::error::Error;
use crate::json::{self, Json};
use crate::limits::{Limits, at_most};
use crate::path::Path;

#[derive(Clone, Debug)]
pub struct Pattern {
    text: Box<str>,
    root: Test,
}

#[derive(Clone, Debug)]
enum Test {
    Any,
    Equals(Box<str>),
    In(Values),
    /// A present value that fails the test, as `$ne` and `$nin` need.
    Differs(Box<Test>),
    Fields(Vec<(Box<str>, Test)>),
    Tuple(Vec<Test>),
    Compare(Comparison, Box<str>),
    Exists(bool),
    Kind(&'static str),
    Prefix(Box<str>),
    Regex(regex::Regex),
    Contains(Box<Test>),
    Subset(Values),
    And(Vec<Test>),
    Or(Vec<Test>),
    Not(Box<Test>),
}

#[derive(Clone, Copy, Debug)]
enum Comparison {
    Less,
    AtMost,
    Greater,
    AtLeast,
}

impl Comparison {
    fn holds(self, ordering: Ordering) -> bool {
        match self {
            Comparison::Less => ordering.is_lt(),
            Comparison::AtMost => ordering.is_le(),
            Comparison::Greater => ordering.is_gt(),
            Comparison::AtLeast => ordering.is_ge(),
        }
    }
}

/// Sorted by digest, so that a long list costs no more than a short one.
#[derive(Clone, Debug)]
struct Values(Vec<(u64, Box<str>)>);

impl Values {
    fn contains(&self, value: Json<'_>) -> bool {
        let digest = value.digest();
        let from = self.0.partition_point(|(known, _)| *known < digest);
        self.0[from..].iter().take_while(|(known, _)| *known == digest).any(|(_, text)| Json::new(text).same(value))
    }
}

/// A field that must have one of a few values for a pattern to match, which an index can look up.
#[derive(Clone, Debug)]
pub(crate) struct Equality {
    pub path: Path,
    /// Distinct.
    pub digests: SmallVec<[u64; 1]>,
}

const MOST_EQUALITIES: usize = 8;
const MOST_INDEXED_VALUES: usize = 256;

impl Pattern {
    pub fn parse(text: &str, limits: &Limits) -> Result<Pattern, Error> {
        at_most("the size in bytes", text.len(), limits.pattern, "--max-pattern")?;
        let text = json::check(text, limits.nesting)?;
        Ok(Pattern { root: parse::parse(Json::new(&text))?, text: text.into() })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn is_wildcard(&self) -> bool {
        matches!(self.root, Test::Any)
    }

    #[inline]
    pub fn matches(&self, data: &str) -> bool {
        self.is_wildcard() || self.root.holds(Some(Json::new(data)))
    }

    pub(crate) fn equalities(&self) -> Vec<Equality> {
        let mut found = Vec::new();
        self.root.equalities(&mut Vec::new(), &mut found);
        found
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Pattern) -> bool {
        self.text == other.text
    }
}

impl Eq for Pattern {}

impl Test {
    /// `value` is `None` for a missing field.
    fn holds(&self, value: Option<Json<'_>>) -> bool {
        match (self, value) {
            (Test::Exists(wanted), _) => value.is_some() == *wanted,
            (Test::And(tests), _) => tests.iter().all(|test| test.holds(value)),
            (Test::Or(tests), _) => tests.iter().any(|test| test.holds(value)),
            (Test::Not(test), _) => !test.holds(value),
            (_, None) => false,
            (Test::Any, _) => true,
            (Test::Differs(test), _) => !test.holds(value),
            (Test::Equals(text), Some(value)) => value.same(Json::new(text)),
            (Test::In(values), Some(value)) => values.contains(value),
            (Test::Fields(fields), Some(value)) => {
                let find = value.finder(fields.len());
                value.is_object() && fields.iter().all(|(name, test)| test.holds(find(name)))
            }
            (Test::Tuple(tests), Some(value)) => {
                let mut elements = value.elements();
                value.is_array()
                    && tests.iter().all(|test| elements.next().is_some_and(|element| test.holds(Some(element))))
                    && elements.next().is_none()
            }
            (Test::Compare(comparison, bound), Some(value)) => {
                value.compare(Json::new(bound)).is_some_and(|ordering| comparison.holds(ordering))
            }
            (Test::Kind("integer"), Some(value)) => value.decimal().is_some_and(|number| number.is_integer()),
            (Test::Kind(kind), Some(value)) => kind_of(value) == *kind,
            (Test::Prefix(prefix), Some(value)) => value.string().is_some_and(|text| text.starts_with(&**prefix)),
            (Test::Regex(regex), Some(value)) => value.string().is_some_and(|text| regex.is_match(&text)),
            (Test::Contains(test), Some(value)) => value.elements().any(|element| test.holds(Some(element))),
            (Test::Subset(values), Some(value)) => {
                value.is_array() && value.elements().all(|element| values.contains(element))
            }
        }
    }

    fn equalities(&self, path: &mut Vec<Box<str>>, found: &mut Vec<Equality>) {
        let mut descend = |step: Box<str>, test: &Test, found: &mut Vec<Equality>| {
            path.push(step);
            test.equalities(path, found);
            path.pop();
        };
        let digests = match self {
            _ if found.len() == MOST_EQUALITIES => return,
            Test::Equals(text) => smallvec::smallvec![Json::new(text).digest()],
            Test::In(values) if values.0.len() <= MOST_INDEXED_VALUES => {
                values.0.chunk_by(|a, b| a.0 == b.0).map(|same| same[0].0).collect()
            }
            Test::Fields(fields) => return fields.iter().for_each(|(name, test)| descend(name.clone(), test, found)),
            Test::Tuple(tests) => {
                return tests
                    .iter()
                    .enumerate()
                    .for_each(|(position, test)| descend(position.to_string().into(), test, found));
            }
            Test::And(tests) => return tests.iter().for_each(|test| test.equalities(path, found)),
            _ => return,
        };
        found.push(Equality { path: Path::new(path), digests });
    }
}

fn kind_of(value: Json<'_>) -> &'static str {
    match value.text().as_bytes().first() {
        Some(b'"') => "string",
        Some(b'{') => "object",
        Some(b'[') => "array",
        Some(b't' | b'f') => "boolean",
        Some(b'n') => "null",
        _ => "number",
    }
}
