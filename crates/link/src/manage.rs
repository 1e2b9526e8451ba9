//! An admin's commands for a space's links.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use serde::Deserialize;
use serde_json::{Value, json};
use tupled_model::access::Access;
use tupled_model::call::Call;
use tupled_model::error::{clip, refuse};
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use crate::error::Result;
use crate::metadata::{Identity, Metadata, SiteId};
use crate::names::require_one;
use crate::permit::Need;
use crate::site::Site;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub enum Command {
    List {},
    /// Hands every entry to a neighbour, and removes every link.
    Leave {
        to: String,
    },
    /// Settles the entries on their way to a space that is gone for good, and stops expecting it.
    Resolve {
        name: String,
        entries: Fate,
    },
    /// Resumes links that a restore or an import has paused.
    Confirm {},
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    Reclaim,
    Discard,
}

impl Site {
    pub async fn manage(self: &Arc<Self>, command: Command) -> Result<Value> {
        match command {
            Command::List {} => self.durably(|_| ()).await.map(|()| self.report()),
            Command::Leave { to } => self.leave(&to).await,
            Command::Resolve { name, entries } => self.resolve(&name, entries).await,
            Command::Confirm {} => self.confirm().await,
        }
    }

    async fn resolve(&self, name: &str, fate: Fate) -> Result<Value> {
        let count = self.durably(|space| {
            let (mut outbox, mut state) = (self.outbox.lock(), self.state.lock());
            let (mut sites, reachable) = (state.sites_named(name), state.map.reachable());
            if sites.is_empty() && !state.links.contains_key(name) {
                return Err(refuse!(NotFound, "no space is called {:?}; `tupled link list` shows them", clip(name)));
            }
            // One that can be reached, but not by a link that may carry entries, will never give a verdict either.
            let destinations = state.map.routes(Need::Give);
            let can_settle = |site: &SiteId| destinations.contains_key(site);
            if !sites.is_empty() && sites.iter().all(can_settle) {
                return Err(refuse!(Conflict, "{} can be reached, so its entries settle by themselves", clip(name)));
            }
            let is_expected = |site: &SiteId| state.peers.get(site).is_some_and(|peer| peer.guest.is_some());
            sites.retain(|site| !can_settle(site) && (outbox.load(*site) > 0 || is_expected(site)));
            require_one(name, &sites)?;
            let count: usize = sites.iter().map(|site| outbox.abandon(space, *site, fate == Fate::Reclaim)).sum();
            for site in sites {
                state.post.forget(site);
                if state.peers.contains_key(&site) && !reachable.contains_key(&site) {
                    self.remember(space, &mut state, site, |peer| peer.guest = None);
                }
            }
            self.advertise(&mut state);
            space.wake_favouring(&[]);
            Ok(count)
        });
        let count = count.await??;
        self.settled.send_replace(());
        Ok(json!({"count": count}))
    }

    async fn confirm(self: &Arc<Self>) -> Result<Value> {
        self.durably(|space| Identity { id: self.id(), history: space.history().id() }.store(space, 0)).await?;
        self.paused.store(false, Relaxed);
        self.reload().await?;
        let imported: Vec<_> =
            self.state.lock().links.values().filter(|link| link.is_paused()).map(|link| link.entry.id).collect();
        for id in imported {
            let update = Call::new(Op::Update, &*self.space).with(Param::Id, id.to_string());
            self.hub.call(update.with(Param::Patch, r#"{"paused":null}"#), Access::full()).await?;
        }
        self.reload().await.map(|()| json!({"ok": true}))
    }
}
