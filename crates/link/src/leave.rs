//! `link leave`.
//!
//! Every step can be repeated, so a leave that fails or is interrupted is simply run again.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tupled_model::access::Access;
use tupled_model::call::Call;
use tupled_model::entry::Entry;
use tupled_model::error::{clip, refuse};
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use crate::error::{Result, perishable};
use crate::forward::Walk;
use crate::handoff::ledger::Ledger;
use crate::handoff::parcel::{Purpose, Verdict};
use crate::metadata::{self, Metadata, SiteId};
use crate::names::require_one;
use crate::permit::Need;
use crate::settings::LINK;
use crate::site::Site;
use crate::succession::PATIENCE;
use crate::wire::{Question, Wish};

const RETRY: Duration = Duration::from_millis(50);

struct Leaving<'a>(&'a Site);

impl Drop for Leaving<'_> {
    fn drop(&mut self) {
        _ = self.0.with_space(|space| space.closure = None);
        self.0.leaving.store(false, Relaxed);
        self.0.topology.send_replace(());
    }
}

impl Site {
    pub async fn leave(self: &Arc<Self>, to: &str) -> Result<Value> {
        let heir = {
            let state = self.state.lock();
            let named = state.sites_named(to);
            let connected = state.connections.values().map(|open| open.peer).filter(|peer| named.contains(peer));
            require_one(to, &connected.collect())?;
            let mut ways = state.connections.values().filter(|open| named.contains(&open.peer) && open.permit.give);
            let heir = ways.clone().next();
            if heir.is_some() && ways.all(|open| self.would_endanger(&state, open)) {
                return Err(refuse!(Conflict, "{}", perishable(clip(to))));
            }
            heir.map(|open| open.peer).ok_or_else(|| match named.is_empty() {
                true => refuse!(NotFound, "no neighbour is called {:?}; `tupled link list` shows them", clip(to)),
                false => refuse!(TryAgain, "{} has no link that is up and may carry entries to it", clip(to)),
            })?
        };
        if self.leaving.swap(true, Relaxed) {
            return Err(refuse!(TryAgain, "this space is already leaving"));
        }
        let _leaving = Leaving(self);
        // Not `TRYAGAIN`, or a client would wait the leave out and then write where nobody looks.
        let closure = refuse!(Conflict, "this space is leaving the SuperSpace; write to {} instead", clip(to));
        self.with_space(|space| space.closure = Some(closure.into()))?;
        let moved = self.hand_all_to(heir, to).await?;
        self.settle_with_all().await?;
        let moved = moved + self.hand_all_to(heir, to).await?;
        let (relinked, stranded) = self.reconnect_neighbours(heir).await;
        // That took time, in which a `cancel` may have put entries back, and the neighbours may have stopped holding off.
        let routes = self.state.lock().map.routes(Need::Take);
        for neighbour in routes.into_iter().filter(|(_, route)| route.len() == 1).collect::<Vec<_>>() {
            _ = self.ask(neighbour, Question::Settle, None, PATIENCE).await;
        }
        let moved = moved + self.hand_all_to(heir, to).await?;
        self.depart().await?;
        Ok(json!({"moved": moved, "relinked": relinked, "stranded": stranded}))
    }

    async fn hand_all_to(&self, heir: SiteId, name: &str) -> Result<usize> {
        let (all, mut moved, mut progress) = (metadata::template("*"), 0, Instant::now());
        self.state.lock().post.returns.remove(&heir);
        loop {
            if let (Some(id), _) = self.with_space(|space| space.needed_entry())? {
                let mend = "let the flow finish or delete it, and leave again";
                return Err(refuse!(Conflict, "other entries here need entry {id}, so it cannot move; {mend}"));
            }
            let bounds = {
                let state = self.state.lock();
                let open = state.connections.values().find(|open| open.peer == heir && open.permit.give);
                open.ok_or_else(|| refuse!(TryAgain, "the link to {name} has gone down; leave again"))?
                    .permit
                    .bounds
                    .clone()
            };
            let (mut walk, mut caught_up, seen) = (Walk::default(), false, AtomicUsize::new(0));
            let unshared = parking_lot::Mutex::new(None);
            let wanted = |entry: &Entry| {
                seen.fetch_add(1, Relaxed);
                let shared = bounds.covers(entry);
                if !shared {
                    *unshared.lock() = Some(entry.type_name().clone());
                }
                shared
            };
            while !caught_up {
                let (sent, _) = self.with_space(|space| {
                    let (batch, done) = walk.next_batch(space, &all, wanted);
                    caught_up = done;
                    let mut outbox = self.outbox.lock();
                    let sent = batch.into_iter().filter(|id| outbox.depart(space, *id, heir, Purpose::Leave)).count();
                    space.wake_favouring(&[]);
                    sent
                })?;
                self.courier.notify_one();
                let waited =
                    tokio::time::timeout(PATIENCE, self.until_settled(|outbox| !outbox.is_pushing(heir))).await;
                waited.map_err(|_| refuse!(TryAgain, "{name} has stopped answering; leave again"))?;
                let returns = self.state.lock().post.returns.remove(&heir).unwrap_or_default();
                if let Some((id, Verdict::Refused(why))) =
                    returns.iter().find(|(_, why)| matches!(why, Verdict::Refused(_)))
                {
                    return Err(refuse!(
                        Conflict,
                        "{name} refused entry {id} ({why}); change or delete it, and leave again"
                    ));
                }
                if sent > returns.len() {
                    (moved, progress) = (moved + sent - returns.len(), Instant::now());
                }
                if !returns.is_empty() {
                    break;
                }
                tokio::task::yield_now().await;
            }
            if let Some(name) = unshared.lock().take() {
                return Err(refuse!(Conflict, "the link does not share {name}; share it or purge it, and leave again"));
            }
            if seen.into_inner() == 0 {
                return Ok(moved);
            } else if progress.elapsed() > PATIENCE {
                return Err(refuse!(
                    TryAgain,
                    "some entries are still claimed, in a transaction or moving; let that end, and leave again"
                ));
            }
            tokio::time::sleep(RETRY).await;
        }
    }

    /// A site that has not heard a verdict of ours would wait for it for ever.
    async fn settle_with_all(&self) -> Result {
        let (ledgers, _) = self.with_space(|space| Ledger::load_all(space))?;
        let (reachable, known, sources) = {
            let state = self.state.lock();
            (state.map.reachable(), state.map.known(), state.map.routes(Need::Take))
        };
        let unheard = ledgers.iter().filter(|(_, ledger)| !ledger.is_settled()).map(|(site, _)| SiteId(*site));
        let mut late = unheard.filter(|site| known.contains(site)).find(|site| !reachable.contains_key(site));
        for (to, route) in sources {
            if late.is_none() && self.ask((to, route), Question::Settle, None, PATIENCE).await.is_err() {
                late = Some(to);
            }
        }
        late.map_or(Ok(()), |site| {
            let name = self.state.lock().name_of(site);
            Err(refuse!(TryAgain, "{name} may still have entries on their way here; leave again once it is back"))
        })
    }

    /// Gives the names of the neighbours that are now linked to the heir, and of those that are not.
    async fn reconnect_neighbours(&self, heir: SiteId) -> (Vec<String>, Vec<String>) {
        let (mut relinked, mut stranded) = (Vec::new(), Vec::new());
        let neighbours: BTreeSet<SiteId> = {
            let state = self.state.lock();
            let own = &state.map.own;
            let away = own.missing.iter().filter(|(site, _)| *site != Some(heir));
            stranded.extend(away.map(|(site, name)| site.map_or(name.clone(), |site| state.name_of(site))));
            own.edges.values().map(|edge| edge.peer).filter(|peer| *peer != heir).collect()
        };
        for neighbour in neighbours {
            let name = self.state.lock().name_of(neighbour);
            let linked =
                self.ask_to_link(neighbour, heir, true).await || self.ask_to_link(heir, neighbour, false).await;
            if linked { relinked.push(name) } else { stranded.push(name) }
        }
        (relinked, stranded)
    }

    async fn ask_to_link(&self, dialler: SiteId, site: SiteId, inherit: bool) -> bool {
        let (route, question) = {
            let state = self.state.lock();
            let direct = |peer| state.connections.values().find(|open| open.peer == peer);
            let (Some(first), Some(second)) = (direct(dialler), direct(site)) else { return false };
            if !(first.permit.is_whole() && second.permit.is_whole()) {
                return false;
            }
            let link = state.links.iter().find(|(_, link)| link.private.peer == Some(site));
            let (name, url) = match link {
                Some((name, link)) => (name.clone(), link.private.url.clone()),
                None => (site.to_string(), state.peers.get(&site).map(|peer| peer.name.clone()).unwrap_or_default()),
            };
            let mut bounds = first.permit.bounds.clone();
            bounds.narrow(&second.permit.bounds);
            (vec![first.session], Question::Relink(Wish { site, url, name, share: bounds.types, inherit }))
        };
        self.ask((dialler, route), question, None, PATIENCE).await.is_ok()
    }

    async fn depart(self: &Arc<Self>) -> Result {
        let connections: Vec<_> = self.state.lock().connections.values().cloned().collect();
        for open in connections {
            // The answer may be lost as the link goes.
            _ = self.ask((open.peer, vec![open.session]), Question::Part, None, PATIENCE).await;
        }
        self.hub.call(Call::new(Op::Purge, &*self.space).with(Param::Type, LINK), Access::full()).await?;
        let guests: Vec<SiteId> = self.state.lock().peers.keys().copied().collect();
        self.durably(|space| guests.into_iter().for_each(|guest| self.forget_guest(space, guest))).await?;
        self.reload().await?;
        self.state.lock().connections.values().for_each(|open| open.close(true));
        self.until(|state| state.connections.values().all(|open| !open.is_closing())).await;
        Ok(())
    }
}
