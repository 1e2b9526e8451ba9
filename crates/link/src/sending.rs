//! `write` with the name of a linked space.
//!
//! The engine stores the entry as `moving` from the start, so nobody here can have it. It is then handed off like any other.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::oneshot;
use tupled_hub::Next;
use tupled_model::access::Right;
use tupled_model::entry::{Entry, Text};
use tupled_model::error::{clip, invalid, refuse};
use tupled_model::request::{Action, OnConflict, Request, Step};
use tupled_model::response::{Reply, Response};

use crate::error::{Result, perishable};
use crate::handoff::parcel::{Attachment, Authority, Purpose, Rivalry, Trip, UNNUMBERED};
use crate::metadata::SiteId;
use crate::permit::Bounds;
use crate::site::Site;

pub async fn write(site: Arc<Site>, name: &str, mut request: Request, next: Next) -> Reply {
    let Action::Step(Step::Write(write)) = &mut request.action else { return Err(invalid!("it is not a write")) };
    let to = site.destination(name, &write.entry)?;
    let rivalry = match write.on_conflict {
        OnConflict::Replace => Rivalry::Replace,
        OnConflict::Keep | OnConflict::Once => Rivalry::Keep,
        OnConflict::Error => Rivalry::Refuse,
    };
    let purpose = Purpose::Write { rivalry, needs_disk: site.card.keeps_data, has_default_ttl: !write.has_ttl };
    let trip = Trip { to, number: UNNUMBERED, purpose, dead: false, leads: false };
    // A rival has the entry's own type.
    let bounds = Bounds { types: None, ..Bounds::of(&request.access) };
    let authority = Some(Authority { bounds, lacks_take: !request.access.has(Right::Take) });
    let authority = authority.filter(|authority| *authority != Authority::default());
    // The key is for the other space. Here it would replace an entry that has nothing to do with this one.
    let key = write.entry.key().map(String::from);
    write.entry = write.entry.with_text(Text { key: None, ..write.entry.text() });
    write.departure = Some(Attachment { trip: Some(trip), key, authority, ..Attachment::default() }.text());
    // Once it is stored it must reach the outbox, even if its caller has hung up.
    let ((sender, reply), writer) = (oneshot::channel(), site.clone());
    site.spawn(async move {
        let reply = next.run(request).await;
        if let Ok(Some(Response::Written(written))) = &reply {
            _ = writer.with_space(|space| writer.outbox.lock().post(space, written.id));
            writer.courier.notify_one();
        }
        _ = sender.send(reply);
    });
    let stopped = "this server stopped serving, and may have stored the entry; repeat it with the same request_id";
    reply.await.unwrap_or_else(|_| Err(refuse!(InDoubt, "{stopped}")))
}

impl Site {
    /// Refuses what is known not to get there. While the space is out of reach, that is found out later.
    fn destination(&self, name: &str, entry: &Entry) -> Result<SiteId> {
        let (state, shown) = (self.state.lock(), clip(name));
        let Some(to) = state.site_named(name)? else {
            return Err(refuse!(TryAgain, "the link {shown} has never been up, so where it leads is not yet known"));
        };
        if state.is_departing(to) || self.leaving.load(Relaxed) {
            return Err(refuse!(TryAgain, "this space or {shown} is leaving the SuperSpace"));
        }
        let permits = state.map.route_for(to, entry).map(|route| state.map.permits(&route));
        if permits.is_none() && state.map.reachable().contains_key(&to) {
            let kind = clip(entry.type_name());
            return Err(refuse!(
                NoPerm,
                "a link on the way to {shown} does not let this {kind} entry through; see its token and share"
            ));
        }
        let has_no_disk = state.peers.get(&to).is_some_and(|peer| !peer.keeps_data);
        if self.card.keeps_data
            && has_no_disk
            && permits.is_some_and(|all| !all.iter().any(|permit| permit.allow_memory))
        {
            return Err(refuse!(Conflict, "{}", perishable(shown)));
        }
        Ok(to)
    }
}
