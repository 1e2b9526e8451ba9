//! What a site does for another that leaves.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tupled_hub::Unmatched;
use tupled_model::access::Access;
use tupled_model::call::Call;
use tupled_model::error::refuse;
use tupled_model::event::EventKind;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;
use tupled_model::parse::Parser;

use crate::entries;
use crate::error::Result;
use crate::metadata::SiteId;
use crate::permit::Bounds;
use crate::settings::{LINK, Settings};
use crate::site::Site;
use crate::wire::{Answer, Message, Wish};

/// How long a leave waits without progress, as for claims and transactions to end.
pub const PATIENCE: Duration = Duration::from_secs(35);

impl Site {
    pub async fn settle_with(&self, leaver: SiteId) -> Result<Answer> {
        {
            let mut state = self.state.lock();
            state.departing.retain(|_, until| *until > Instant::now());
            if state.map.known().contains(&leaver) {
                state.departing.insert(leaver, Instant::now() + PATIENCE);
            }
        }
        self.until_settled(|outbox| outbox.load(leaver) == 0).await;
        self.durably(|_| Answer::Nothing).await
    }

    /// The new link has no token and shares no more than the way through the leaver did.
    pub async fn relink(self: &Arc<Self>, leaver: SiteId, back: &[u64], number: u64, wish: Wish) -> Result<Answer> {
        let Wish { site, url, name, share, inherit } = wish;
        let (name, mut data, mut bounds) = {
            let state = self.state.lock();
            if state.connections.values().any(|open| open.peer == site) {
                return Ok(Answer::Nothing);
            }
            let by = state.connections.get(&back[0]).filter(|_| back.len() == 1 && state.map.known().contains(&site));
            let permit = by.filter(|by| by.trusted && by.permit.is_whole()).map(|by| &by.permit);
            let permit = permit.ok_or_else(|| refuse!(NoPerm, "the link's token is too narrow to make new links"))?;
            let old = state.links.iter().find(|(_, link)| inherit && link.private.peer == Some(leaver));
            let data: Option<Members> = old.and_then(|(_, link)| serde_json::from_str(link.entry.data()).ok());
            let free = if state.links.contains_key(&name) { site.to_string() } else { name };
            (old.map_or(free, |(name, _)| name.clone()), data.unwrap_or_default(), permit.bounds.clone())
        };
        bounds.narrow(&Bounds { types: share, ..Bounds::default() });
        let raw = |value: Value| serde_json::value::to_raw_value(&value).expect("it is JSON");
        data.insert("url".into(), raw(json!(url)));
        data.extend(bounds.types.map(|types| ("share".into(), raw(json!(types)))));
        let data = serde_json::to_string(&data).expect("it is JSON");
        let settings = Settings::parse(&data, &self.space, self.hub.limits())?;
        if self.greet(&name, &settings, None).await?.card.id != site {
            return Err(refuse!(NotFound, "another space answers at that URL"));
        }
        let write = Call::new(Op::Write, &*self.space).with(Param::Type, LINK).with(Param::Data, data);
        let write = Parser::new(*self.hub.limits()).parse(&write.with(Param::Key, name), Access::full())?;
        // Replacing the link ends the connection that asked, and the answer must get out first.
        let _reloads_wait = self.reloading.lock().await;
        self.hub.run(&self.space, write, &Unmatched::default()).await?;
        self.durably(|_| ()).await?;
        self.send(leaver, back.to_vec(), Message::Answer(number, Ok(Answer::Nothing)));
        Ok(Answer::Nothing)
    }

    pub async fn part_from(&self, leaver: SiteId, back: &[u64]) -> Result<Answer> {
        if back.len() > 1 {
            return Err(refuse!(NoPerm, "only a neighbour can remove its link"));
        }
        self.durably(|space| {
            let state = self.state.lock();
            // Anyone can claim an id, so a link is removed only on a word that came over that very link.
            let by = state.connections.get(&back[0]).filter(|by| by.dialled);
            let id = by.and_then(|by| state.links.get(&by.link)).map(|link| link.entry.id);
            drop(state);
            if let Some(id) = id {
                entries::remove(space, id, EventKind::Deleted);
            }
            space.wake_favouring(&[]);
            self.forget_guest(space, leaver);
            Answer::Nothing
        })
        .await
    }
}

type Members = std::collections::BTreeMap<String, Box<serde_json::value::RawValue>>;
