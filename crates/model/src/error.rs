//! Refusals: a code for programs, and a message that tells a person what to do next.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Code {
    /// Bad input.
    Invalid,
    NotFound,
    Conflict,
    /// The claim or transaction has ended.
    Lost,
    /// The cursor is older than the history kept.
    TooOld,
    Limit,
    /// Nothing was applied.
    TryAgain,
    /// It may have been applied: repeat it with the same request id.
    InDoubt,
    NoAuth,
    NoPerm,
}

impl Code {
    pub const ALL: [Code; 10] = {
        use Code::*;
        [Invalid, NotFound, Conflict, Lost, TooOld, Limit, TryAgain, InDoubt, NoAuth, NoPerm]
    };

    pub fn name(self) -> &'static str {
        match self {
            Code::Invalid => "INVALID",
            Code::NotFound => "NOTFOUND",
            Code::Conflict => "CONFLICT",
            Code::Lost => "LOST",
            Code::TooOld => "TOOOLD",
            Code::Limit => "LIMIT",
            Code::TryAgain => "TRYAGAIN",
            Code::InDoubt => "INDOUBT",
            Code::NoAuth => "NOAUTH",
            Code::NoPerm => "NOPERM",
        }
    }

    pub fn from_name(name: &str) -> Option<Code> {
        Code::ALL.into_iter().find(|code| code.name() == name)
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Which sort of limit was met.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exceeded {
    /// The request is too large, and would be so again.
    Size,
    /// Too many of something at once, for now.
    Count,
    /// The space, memory or disk is full, for now.
    Storage,
}

impl Exceeded {
    /// Every sort.
    pub const ALL: [Exceeded; 3] = [Exceeded::Size, Exceeded::Count, Exceeded::Storage];

    /// As every interface spells it.
    pub fn name(self) -> &'static str {
        ["size", "count", "storage"][self as usize]
    }

    /// The reverse of [`name`](Exceeded::name).
    pub fn from_name(name: &str) -> Option<Exceeded> {
        Exceeded::ALL.into_iter().find(|exceeded| exceeded.name() == name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub code: Code,
    /// Set with [`Code::Limit`].
    pub exceeded: Option<Exceeded>,
    /// It may quote a user's text, control characters included.
    pub message: String,
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>) -> Error {
        Error { code, exceeded: None, message: message.into() }
    }

    pub fn limit(exceeded: Exceeded, message: impl Into<String>) -> Error {
        Error { code: Code::Limit, exceeded: Some(exceeded), message: message.into() }
    }

    /// Says where it happened.
    #[must_use]
    pub fn within(mut self, place: impl fmt::Display) -> Error {
        self.message = format!("{place}: {}", self.message);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.code, self.message)
    }
}

impl std::error::Error for Error {}

#[macro_export]
macro_rules! refuse {
    ($code:ident, $($message:tt)*) => {
        $crate::error::Error::new($crate::error::Code::$code, format!($($message)*))
    };
}

#[macro_export]
macro_rules! invalid {
    ($($message:tt)*) => { $crate::refuse!(Invalid, $($message)*) };
}

pub use {invalid, refuse};

/// The start of a user's text, short enough to quote in a message.
pub fn clip(text: &str) -> &str {
    &text[..text.floor_char_boundary(80)]
}

/// The known name that a mistyped one was probably meant to be.
pub fn closest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = clip(typed).to_ascii_lowercase();
    let scored = known.into_iter().map(|name| (strsim::damerau_levenshtein(&typed, &name.to_ascii_lowercase()), name));
    scored.filter(|(distance, name)| *distance <= name.len().div_ceil(3).min(2)).min().map(|(_, name)| name)
}
