//! Each token's share of readers and transactions, which even a token that may only read can create.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arcstr::ArcStr;
use foldhash::HashMap;

use tupled_model::access::{Access, Right};
use tupled_model::error::{Error, Exceeded};

const SHARE: usize = 10_000;
/// On a server with no tokens, all callers are one admin.
const ADMIN_SHARE: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Resource {
    Reader,
    Transaction,
}

type Counts = HashMap<(Resource, ArcStr), usize>;

/// All the spaces of a server have the same one, since anyone can use as many spaces as they like.
#[derive(Clone, Debug, Default)]
pub struct Shares(Arc<Mutex<Counts>>);

/// Counts against a token until it is dropped.
#[derive(Debug)]
pub(crate) struct Charge {
    shares: Shares,
    account: (Resource, ArcStr),
    amount: usize,
}

impl Shares {
    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn require_room(&self, resource: Resource, access: &Access) -> Result<(), Error> {
        let most = if access.has(Right::Admin) { ADMIN_SHARE } else { SHARE };
        if self.counts().get(&(resource, access.name.as_str().into())).is_none_or(|used| *used < most) {
            return Ok(());
        }
        let mend = match resource {
            Resource::Reader => "readers; have an admin delete the sys.reader entries of those that are unused",
            Resource::Transaction => "open transactions; commit or abort some",
        };
        Err(Error::limit(Exceeded::Count, format!("this token has its share of {most} {mend}")))
    }

    pub(crate) fn charge(&self, resource: Resource, token: &str, amount: usize) -> Charge {
        let account = (resource, ArcStr::from(token));
        *self.counts().entry(account.clone()).or_default() += amount;
        Charge { shares: self.clone(), account, amount }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        let mut counts = self.shares.counts();
        let used = counts.get_mut(&self.account).expect("a charge has been counted");
        *used -= self.amount;
        if *used == 0 {
            counts.remove(&self.account);
        }
    }
}
