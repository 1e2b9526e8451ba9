//! The names of readers that no other token can get to first. `~/NAME` is stored as `~TOKEN/NAME`.

use arcstr::ArcStr;

use crate::access::{Access, Right};
use crate::error::{Error, refuse};
use crate::limits::check_name;

/// The token's name, and the rest.
pub fn split(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix('~')?.split_once('/')
}

pub fn join(token: &str, rest: &str) -> String {
    format!("~{token}/{rest}")
}

/// The name that a caller's reader is stored under.
pub(crate) fn resolve(name: &str, access: &Access) -> Result<ArcStr, Error> {
    match split(check_name(name)?) {
        Some(("", rest)) => check_name(&join(&access.name, rest)).map(ArcStr::from),
        Some((token, _)) if token != access.name && !access.has(Right::Admin) => {
            Err(refuse!(NoPerm, "that name belongs to another token; start it with ~/ for one of your own"))
        }
        _ => Ok(name.into()),
    }
}
