//! Actions: secret URLs that let a link, a button or a webhook write what an admin has laid down.

mod adding;
mod address;
mod fields;
mod firing;
mod page;
mod rates;

pub(super) use self::adding::add;
pub(super) use self::address::PREFIX;
pub(super) use self::firing::routes;
