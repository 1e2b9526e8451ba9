//! Who a caller is, kept up to date with the token file.

use std::sync::Arc;

use tokio::sync::watch;
use tupled_model::access::Access;
use tupled_model::error::{Code, Error};

use crate::status::Status;
use crate::tokens::Digest;

/// A connection's or request's token. Work that lasts should race [`Login::revoked`].
#[derive(Clone)]
pub struct Login {
    status: watch::Receiver<Status>,
    token: Option<Digest>,
    access: Option<Arc<Access>>,
    stopping: bool,
}

impl Login {
    pub(crate) fn new(status: watch::Receiver<Status>) -> Login {
        let mut login = Login { status, token: None, access: None, stopping: false };
        login.look_up();
        login
    }

    /// A wrong token leaves the login as it was. On a server without tokens, any token shuts its caller out: it was
    /// meant to bound the commands that follow it, and those may already be on their way.
    pub fn present(&mut self, token: &[u8]) -> Result<(), Error> {
        let token = token.trim_ascii();
        let digest = Digest::of(token);
        match &self.status.borrow().keyring {
            Some(keyring) if !keyring.contains_key(&digest) => {
                return Err(Error::new(
                    Code::NoAuth,
                    "the token is not known here; ask for one from `tupled token add`",
                ));
            }
            None if token.is_empty() => return Ok(()),
            _ => {}
        }
        self.token = Some(digest);
        self.look_up();
        self.access().map(drop)
    }

    pub fn access(&self) -> Result<&Arc<Access>, Error> {
        self.access.as_ref().ok_or_else(|| {
            let message = match self.token {
                Some(_) if self.status.borrow().keyring.is_none() => {
                    "this server has no tokens, so it cannot keep you to the one you gave; \
                     start it with --auth FILE, or connect without a token"
                }
                Some(_) => "the token has been removed; ask for a new one",
                None => "this server needs a token; give it by AUTH, Authorization: Bearer, or TUPLED_TOKEN",
            };
            Error::new(Code::NoAuth, message)
        })
    }

    /// What the token with this name may do now, for work that outlasts its connection.
    pub fn access_of(&self, name: &str) -> Result<Arc<Access>, Error> {
        let Some(keyring) = &self.status.borrow().keyring else { return Ok(Access::full().clone()) };
        let access = keyring.values().find(|access| access.name == name);
        access.cloned().ok_or_else(|| Error::new(Code::NoAuth, "its token has been removed"))
    }

    pub(crate) fn is_admitted(&self) -> bool {
        self.access.is_some()
    }

    /// Whether a token is needed and none has ever been accepted.
    pub(crate) fn is_stranger(&self) -> bool {
        self.access.is_none() && self.token.is_none()
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.stopping
    }

    /// Catches up with the server. It costs one atomic load when nothing has changed.
    pub(crate) fn refresh(&mut self) {
        if self.status.has_changed().unwrap_or(false) {
            self.look_up();
        }
    }

    /// Resolves when the tokens have changed or the server is stopping.
    pub async fn changed(&mut self) {
        if self.status.changed().await.is_err() {
            return std::future::pending().await;
        }
        self.look_up();
    }

    /// Refuses if the token has lost anything since work was begun with `granted`.
    pub(crate) fn still_grants(&self, granted: &Arc<Access>) -> Result<(), Error> {
        let now = self.access()?;
        if Arc::ptr_eq(now, granted) || includes(now, granted) {
            return Ok(());
        }
        Err(Error::new(Code::NoPerm, "the token lost permissions while this request waited; send it again"))
    }

    /// Resolves, with the refusal to give, once the token is removed or loses any permission that it has now.
    pub async fn revoked(&mut self) -> Error {
        let granted = match self.access() {
            Ok(access) => access.clone(),
            Err(refusal) => return refusal,
        };
        loop {
            self.changed().await;
            if let Err(refusal) = self.still_grants(&granted) {
                return refusal;
            }
        }
    }

    /// Resolves when the server is stopping, which a reply with no end would hold up.
    pub async fn stopping(&mut self) {
        while !self.stopping {
            self.changed().await;
        }
    }

    fn look_up(&mut self) {
        let status = self.status.borrow_and_update();
        self.stopping = status.stopping;
        self.access = match &status.keyring {
            Some(keyring) => self.token.and_then(|token| keyring.get(&token).cloned()),
            None => self.token.is_none().then(|| Access::full().clone()),
        };
    }
}

fn includes(wider: &Access, narrower: &Access) -> bool {
    let bounds = |wider: &[String], narrower: &[String]| {
        wider.is_empty() || (!narrower.is_empty() && narrower.iter().all(|bound| wider.contains(bound)))
    };
    narrower.rights.iter().all(|&right| wider.has(right))
        && bounds(&wider.spaces, &narrower.spaces)
        && bounds(&wider.types, &narrower.types)
        && bounds(&wider.graphs, &narrower.graphs)
        && bounds(&wider.topics, &narrower.topics)
}
