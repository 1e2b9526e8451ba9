//! Patterns: JSON by example, with `$` operators.

pub mod expression;
mod lookups;
mod parse;
mod reasons;
mod test;

use self::expression::Compiling;
pub use self::lookups::{Equality, Range, coordinate};
use self::test::Test;
use crate::error::Error;
use crate::json::{self, Json};
use crate::limits::{Limits, at_most};

/// Finding the parts to blame costs several matches, so it is not done where one match may cost more than this.
const DEAREST: usize = 4 << 20;

#[derive(Clone, Debug)]
pub struct Pattern {
    text: Box<str>,
    root: Test,
    effort: usize,
    tests: usize,
    expression_bytes: usize,
}

impl Pattern {
    pub fn parse(text: &str, limits: &Limits, compiling: Compiling) -> Result<Pattern, Error> {
        at_most("the size in bytes", text.len(), limits.pattern, "--max-pattern")?;
        let text = json::check(text, limits.nesting)?;
        let mut parser = parse::Parser { compiling, expressions: 0, expression_bytes: 0, tests: 0 };
        let root = parser.test(Json::new(&text))?;
        let parse::Parser { tests, expression_bytes, .. } = parser;
        Ok(Pattern { effort: root.effort(), root, text: text.into(), tests, expression_bytes })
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

    /// About how many nanoseconds a match against so many bytes can take, at worst.
    #[inline]
    pub fn cost(&self, bytes: usize) -> usize {
        self.effort.saturating_mul(bytes).saturating_add(16 * self.tests)
    }

    /// Roughly the bytes of memory that it keeps in use.
    pub fn weight(&self) -> usize {
        8 * self.text.len() + self.expression_bytes
    }

    pub fn equalities(&self) -> Vec<Equality> {
        lookups::equalities(&self.root)
    }

    pub fn ranges(&self) -> Vec<Range> {
        lookups::ranges(&self.root)
    }

    /// One reason for each part of `data` that fails, calling the whole `root`. None if it matches.
    pub fn reasons(&self, root: &str, data: &str) -> Vec<String> {
        if self.cost(data.len()) > DEAREST {
            return vec![format!("{root} does not match, and is too large to say where")];
        }
        let mut reasons = Vec::new();
        self.root.blame(&root, Some(Json::new(data)), &mut |place, test, value| {
            if reasons.len() < reasons::MOST_REASONS {
                reasons.push(test.complaint(place, value));
            }
        });
        reasons
    }

    /// How many parts of `data` fail.
    pub fn distance(&self, data: &str) -> usize {
        if self.cost(data.len()) > DEAREST {
            return 1;
        }
        let mut parts = 0;
        self.root.blame(&"", Some(Json::new(data)), &mut |_, _, _| parts += 1);
        parts
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Pattern) -> bool {
        self.text == other.text
    }
}

impl Eq for Pattern {}
