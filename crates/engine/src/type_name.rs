//! Type names, and the sets of them that templates select.

use arcstr::ArcStr;
use smallvec::SmallVec;

use crate::access::Access;
use crate::error::{Error, Exceeded, clip, invalid};

const LONGEST: usize = 255;
const MOST_ALTERNATIVES: usize = 256;

pub fn check_type_name(name: &str) -> Result<(), Error> {
    let part = |part: &[u8]| {
        !part.is_empty() && part.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-')
    };
    if name.len() <= LONGEST && name.as_bytes().split(|&byte| byte == b'.').all(part) {
        return Ok(());
    }
    Err(invalid!(
        "{:?} is not a type; use dotted names of letters, digits, _ and -, such as job.resize, up to {LONGEST} long",
        clip(name)
    ))
}

/// Whether `name` is `ancestor` or one of its subtypes.
pub fn is_within(name: &str, ancestor: &str) -> bool {
    name.strip_prefix(ancestor).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

pub fn is_system(name: &str) -> bool {
    is_within(name, "sys")
}

/// A type and each of its supertypes.
pub(crate) fn lineage(name: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(name), |name| name.rsplit_once('.').map(|(parent, _)| parent))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Choice {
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
pub struct TypeSet(pub(crate) SmallVec<[Choice; 1]>);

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
    pub(crate) fn is_open_to(&self, access: &Access) -> bool {
        self.0.iter().all(|choice| {
            if *choice == Choice::Any { access.types.is_empty() } else { access.covers_type(choice.root()) }
        })
    }

    /// Refuses a set of which the caller may use nothing. A wider set is narrowed as it is searched.
    pub(crate) fn require_some(&self, access: &Access) -> Result<(), Error> {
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
