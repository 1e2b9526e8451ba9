//! The tests that a pattern is made of.

use std::cmp::Ordering;
use std::sync::Arc;

use super::expression::Expression;
use crate::json::Json;

#[derive(Clone, Debug)]
pub(super) enum Test {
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
    Regex(Arc<Expression>),
    Contains(Box<Test>),
    Subset(Values),
    And(Vec<Test>),
    Or(Vec<Test>),
    Not(Box<Test>),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Comparison {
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
pub(super) struct Values(pub Vec<(u64, Box<str>)>);

impl Values {
    fn contains(&self, value: Json<'_>) -> bool {
        let digest = value.digest();
        let from = self.0.partition_point(|(known, _)| *known < digest);
        self.0[from..].iter().take_while(|(known, _)| *known == digest).any(|(_, text)| Json::new(text).same(value))
    }
}

impl Test {
    /// `value` is `None` for a missing field.
    pub fn holds(&self, value: Option<Json<'_>>) -> bool {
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

    /// About how many nanoseconds it can take for each byte of a value, at worst.
    pub fn effort(&self) -> usize {
        fn hardest<'a>(tests: impl Iterator<Item = &'a Test>) -> usize {
            tests.map(Test::effort).max().unwrap_or(0)
        }
        match self {
            Test::Any => 0,
            // Each field is searched for, unless they are many and the members are sorted instead.
            Test::Fields(fields) => fields.len().min(32) + hardest(fields.iter().map(|(_, test)| test)),
            Test::Tuple(tests) => 2 + hardest(tests.iter()),
            Test::And(tests) | Test::Or(tests) => tests.iter().map(|test| test.effort().max(1)).sum(),
            Test::Differs(test) | Test::Not(test) => test.effort(),
            Test::Contains(test) => 2 + 8 * test.effort(),
            Test::Equals(text) if text.starts_with(['{', '[']) => 32,
            Test::In(_) | Test::Subset(_) => 12,
            Test::Regex(expression) => expression.effort,
            Test::Equals(_) | Test::Compare(..) | Test::Exists(_) | Test::Kind(_) | Test::Prefix(_) => 1,
        }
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
