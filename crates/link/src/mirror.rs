//! Keeps a read-only copy of a neighbour's entries, by following its changes.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use tupled_engine::Space;
use tupled_hub::Hub;
use tupled_model::call::Call;
use tupled_model::error::Code;
use tupled_model::event::EventKind;
use tupled_model::json::{self, Json};
use tupled_model::operation::Op;
use tupled_model::parameter::Param;
use tupled_model::template::Template;
use tupled_model::token::Id;

use crate::clocks::{Clocks, Reading};
use crate::notes::{self, Identity, Note, Reflection, SiteId};
use crate::permit::Bounds;
use crate::settings::{LINK, Settings};
use crate::site::Site;
use crate::wire::{Answer, Query, Question, malformed};
use crate::{Result, refuse};

const RETRY: Duration = Duration::from_millis(500);
/// The other side may say `TRYAGAIN` over a link that stays up.
const BREATH: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_secs(120);
const REMOVALS_A_SLICE: usize = 512;

/// Makes a space read-only if it is a mirror, and says whether it is.
pub fn protect(space: &mut Space) -> bool {
    let reason = |Reflection { link, space: owner, .. }| {
        format!("{} is a read-only mirror, kept by the link {link} of {owner}; change the original", space.name())
            .into()
    };
    space.read_only = Reflection::load(space, 0).map(reason);
    space.read_only.is_some()
}

/// Turns a mirror that no link keeps any more into an ordinary space.
pub fn release_if_orphan(hub: &Hub, into: &str) {
    let Ok((Some(note), _)) = hub.with_space(into, |space, _| Reflection::load(space, 0)) else { return };
    let owner = hub.with_space(&note.space, |space, _| {
        notes::entries(space, LINK, None).iter().any(|link| {
            let settings = Settings::parse(&link.data, &note.space, hub.limits());
            link.labels().key.as_deref() == Some(note.link.as_str())
                && settings.is_ok_and(|settings| settings.mirror.is_some_and(|(kept, _)| kept == into))
        })
    });
    if matches!(owner, Ok((false, _))) {
        _ = hub.with_space(into, |space, _| {
            Reflection::remove(space, 0);
            protect(space)
        });
    }
}

/// Marks a space as a link's mirror, unless it has another use.
pub fn adopt(space: &mut Space, owner: &str, link: &str) -> Result<Reflection> {
    let note = match Reflection::load(space, 0) {
        Some(note) if note.space == owner && note.link == link => return Ok(note),
        None if space.entry_count() == 0 && Identity::load(space, 0).is_none() => {
            Reflection { space: owner.into(), link: link.into(), source: String::new(), cursor: None }
        }
        _ => return Err(refuse!(Conflict, "the space {} is in use; drop it, or mirror into another", space.name())),
    };
    note.store(space, 0);
    protect(space);
    Ok(note)
}

struct Mirror<'a> {
    site: &'a Site,
    link: &'a str,
    into: &'a str,
    template: &'a Template,
    /// From an original's id to its copy's. A copy carries the first as its note of travel.
    copies: HashMap<Id, Id>,
    /// During a listing, the originals that it has not yet shown to be still there.
    doubted: Option<HashSet<Id>>,
}

impl Site {
    pub async fn keep_mirroring(self: Arc<Self>, link: String, settings: Arc<Settings>) {
        let Some((into, template)) = &settings.mirror else { return };
        loop {
            let mut mirror = Mirror { site: &self, link: &link, into, template, copies: HashMap::new(), doubted: None };
            if let Err(error) = mirror.run().await {
                mirror.report(Some(format!("the mirror is not being kept: {}", error.message)));
            }
            tokio::time::sleep(RETRY).await;
        }
    }
}

impl Mirror<'_> {
    fn report(&self, problem: Option<String>) {
        if let Some(link) = self.site.state.lock().links.get_mut(self.link) {
            link.mirror_problem = problem;
        }
    }

    async fn run(&mut self) -> Result {
        let (site, link) = (self.site, self.link);
        let mut note = site.hub.with_space(self.into, |space, _| adopt(space, &site.space, link))?.0?;
        self.report(None);
        self.index().await?;
        let mut cursor = note.cursor.clone();
        loop {
            // Only its own link will do: another route may share other types, and one cursor cannot span two filters.
            site.until(|state| state.connection_of(link).is_some()).await;
            let Some(open) = site.state.lock().connection_of(link).cloned() else { continue };
            let (peer, route) = (open.peer, open.permit.read.then(|| vec![open.session]));
            let filter = (self.template.type_text(), self.template.pattern().text(), &open.permit.bounds);
            let source = format!("{peer} {:x}", notes::subject(&serde_json::to_string(&filter).expect("it is JSON")));
            let forbidden =
                || refuse!(NoPerm, "the link's token and share do not let it read {}", self.template.type_text());
            if std::mem::replace(&mut note.source, source.clone()) != source {
                cursor = None;
            }
            if cursor.is_none() {
                self.doubted = Some(self.copies.keys().copied().collect());
            }
            let (reply, theirs) = match self.follow((peer, route.ok_or_else(forbidden)?), cursor.as_deref()).await {
                Ok(Answer::Events(reply, sent_at)) => (reply, sent_at),
                Ok(Answer::TooOld) => {
                    cursor = None;
                    continue;
                }
                Ok(_) => return Err(forbidden()),
                Err(error) if error.code == Code::TryAgain => {
                    tokio::time::sleep(BREATH).await;
                    continue;
                }
                Err(error) => return Err(error),
            };
            let reply = json::check(&reply, json::DEEPEST)?;
            let clocks = Clocks { theirs, ours: Reading::of(site.hub.now()) };
            cursor = Some(self.apply(Json::new(&reply), clocks, &mut note).await?);
        }
    }

    async fn follow(&self, to: (SiteId, Vec<u64>), cursor: Option<&str>) -> Result<Answer> {
        let call = Call::new(Op::Follow, "").with(Param::Type, self.template.type_text()).with(Param::Wait, "60s");
        let call = call.with(Param::Pattern, self.template.pattern().text());
        // Derived triples would otherwise be stored as if they had been written.
        let call = call.with(Param::Mediation, "false");
        let call = match cursor {
            Some(cursor) => call.with(Param::After, cursor),
            None => call.with(Param::Current, "true"),
        };
        self.site.ask(to, Question::Run(Query::new(&call, "", Bounds::default())), None, PATIENCE).await
    }

    async fn index(&mut self) -> Result {
        let (all, mut after, mut done) = (notes::template("*"), Id(0), false);
        while !done {
            (done, _) = self.site.hub.with_space(self.into, |space, _| {
                space.walk_slice(&all, None, &mut after, |copy| {
                    self.copies.insert(Id::parse(copy.status().travel.as_deref().unwrap_or_default()), copy.id);
                    ControlFlow::Continue(())
                })
            })?;
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    async fn change(&mut self, work: impl FnOnce(&mut Self, &mut Space) -> Result) -> Result {
        let (site, into) = (self.site, self.into);
        let (outcome, ticket) = site.hub.with_space(into, |space, now| {
            if space.read_only.is_none() {
                return Err(refuse!(NotFound, "{into} is no longer a mirror"));
            }
            space.bring_up_to(now);
            let outcome = work(self, space);
            space.wake_favouring(&[]);
            outcome
        })?;
        site.hub.settle(ticket).await.and(outcome)
    }

    /// Gives the next cursor. It is stored with the changes, but not in mid-listing, where a restart must begin again.
    async fn apply(&mut self, reply: Json<'_>, clocks: Clocks, note: &mut Reflection) -> Result<String> {
        let cursor = reply.field("cursor").and_then(Json::string).ok_or_else(malformed)?.into_owned();
        let mut synced = false;
        note.cursor = self.doubted.is_none().then(|| cursor.clone());
        self.change(|mirror, space| {
            for event in reply.field("events").into_iter().flat_map(Json::elements) {
                match event.field("entry") {
                    Some(entry) => {
                        let aligned = clocks.align_shown(entry);
                        mirror.apply_event(space, event, aligned.as_deref().map_or(entry, Json::new))?
                    }
                    None => synced = true,
                }
            }
            note.store(space, 0);
            Ok(())
        })
        .await?;
        if let Some(gone) = self.doubted.take_if(|_| synced) {
            for slice in Vec::from_iter(gone).chunks(REMOVALS_A_SLICE) {
                self.change(|mirror, space| {
                    slice.iter().for_each(|original| mirror.remove(space, *original, EventKind::Deleted));
                    Ok(())
                })
                .await?;
            }
            note.cursor = Some(cursor.clone());
            self.change(|_, space| {
                note.store(space, 0);
                Ok(())
            })
            .await?;
        }
        Ok(cursor)
    }

    fn apply_event(&mut self, space: &mut Space, event: Json<'_>, entry: Json<'_>) -> Result {
        let id = entry.field("id").and_then(Json::string).ok_or_else(malformed)?;
        let (original, name) = (Id::parse(&id), event.field("event").and_then(Json::string).unwrap_or_default());
        self.doubted.iter_mut().for_each(|doubted| _ = doubted.remove(&original));
        let removal = EventKind::ALL.into_iter().find(|kind| kind.removes() && kind.name() == name);
        match removal.or(event.field("matches").map(|_| EventKind::Deleted)) {
            Some(kind) => self.remove(space, original, kind),
            None => {
                let copy = space.put_copy(self.copies.get(&original).copied(), entry, id.as_ref().into())?;
                self.copies.insert(original, copy);
            }
        }
        Ok(())
    }

    fn remove(&mut self, space: &mut Space, original: Id, event: EventKind) {
        self.copies.remove(&original).into_iter().for_each(|copy| space.finish_move(copy, event));
    }
}
