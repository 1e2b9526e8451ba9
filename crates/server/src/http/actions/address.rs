//! The path of an action's URL.

use tupled_model::call::check_space_name;

pub(in crate::http) const PREFIX: &str = "/a/";

pub(super) fn join(space: &str, secret: &str) -> String {
    format!("{PREFIX}{space}/{secret}")
}

/// The space and the secret.
pub(super) fn split(path: &str) -> Option<(&str, &str)> {
    path.strip_prefix(PREFIX)?.split_once('/').filter(|(space, _)| check_space_name(space).is_ok())
}
