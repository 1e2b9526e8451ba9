//! Actions: secret URLs that let a link, a button or a webhook write what an admin has laid down.

mod adding;
mod fields;
mod firing;
mod page;
mod rates;

pub(super) use self::adding::add;
pub(super) use self::firing::routes;

/// An action's path is this, its space, a slash and its secret.
pub(super) const PREFIX: &str = "/a/";
