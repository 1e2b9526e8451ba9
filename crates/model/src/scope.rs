//! The option `scope`.

use arcstr::ArcStr;

use crate::access::{Access, Right};
use crate::error::{Error, invalid};
use crate::limits::check_name;

/// Which spaces a request is for. Links serve all but the first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Scope {
    #[default]
    Here,
    All,
    /// One linked space, and not this one.
    Named(ArcStr),
}

impl Scope {
    pub fn parse(text: &str, access: &Access) -> Result<Scope, Error> {
        let scope = match text {
            _ if text.eq_ignore_ascii_case("local") => return Ok(Scope::Here),
            _ if text.eq_ignore_ascii_case("all") => Scope::All,
            _ => Scope::Named(check_name(text).map_err(|error| error.within("scope"))?.into()),
        };
        access.require(Right::Remote).map(|()| scope)
    }

    #[inline]
    pub fn is_here(&self) -> bool {
        matches!(self, Scope::Here)
    }

    /// For where there are no links.
    #[inline]
    pub fn require_here(&self) -> Result<(), Error> {
        match self {
            Scope::Here => Ok(()),
            Scope::All => Err(invalid!("scope all is not available here")),
            Scope::Named(name) => Err(invalid!("scope {name} is not available here")),
        }
    }
}
