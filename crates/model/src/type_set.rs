//! The sets of types that templates select.

use arcstr::ArcStr;
use smallvec::SmallVec;

use crate::access::Access;
use crate::error::{Error, Exceeded, clip, invalid};
use crate::type_name::{check_type_name, is_system, is_within};

const MOST_ALTERNATIVES: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Choice {
    /// Everything but `sys.*`.
    Any,
    Family(ArcStr),
    Exact(ArcStr),
}

impl Choice {
    pub fn matches(&self, name: &str) -> bool {
        match self {
            Choice::Any => !is_system(name),
            Choice::Family(ancestor) => is_within(name, ancestor),
            Choice::Exact(exact) => name == exact.as_str(),
        }
    }

    /// The name that everything it matches is within; empty for `*`.
    pub fn root(&self) -> &str {
        match self {
            Choice::Any => "",
            Choice::Family(name) | Choice::Exact(name) => name,
        }
    }
}

/// The type part of a template: `job`, `=job`, `a,b` or `*`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TypeSet(pub SmallVec<[Choice; 1]>);

impl TypeSet {
    pub fn parse(text: &str) -> Result<TypeSet, Error> {
        if text.split(',').nth(MOST_ALTERNATIVES).is_some() {
            return Err(Error::limit(
                Exceeded::Size,
                format!("a template names over {MOST_ALTERNATIVES} types; use a supertype"),
            ));
        }
        let choice = |text: &str| match text.trim() {
            "*" => Ok(Choice::Any),
            text if text.ends_with(".*") => {
                Err(invalid!("{:?} is not a type; a type includes its subtypes, so leave off the .*", clip(text)))
            }
            text => match text.strip_prefix('=') {
                Some(exact) => check_type_name(exact).map(|()| Choice::Exact(exact.into())),
                None => check_type_name(text).map(|()| Choice::Family(text.into())),
            },
        };
        text.split(',').map(choice).collect::<Result<_, _>>().map(TypeSet)
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|choice| choice.matches(name))
    }

    /// Whether the caller may use all of it.
    pub fn is_open_to(&self, access: &Access) -> bool {
        self.0.iter().all(|choice| {
            if *choice == Choice::Any { access.types.is_empty() } else { access.covers_type(choice.root()) }
        })
    }

    /// Refuses a set of which the caller may use nothing. A wider set is narrowed as it is searched.
    pub fn require_some(&self, access: &Access) -> Result<(), Error> {
        let overlaps = |choice: &Choice| match choice {
            Choice::Any => true,
            _ => {
                access.covers_type(choice.root())
                    || access.types.iter().any(|name| choice.matches(name) && access.covers_type(name))
            }
        };
        if self.0.iter().any(overlaps) { Ok(()) } else { Err(access.type_refusal(self.0[0].root())) }
    }
}
