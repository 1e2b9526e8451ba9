//! Keeps a read-only copy of a neighbour's entries, by following its changes.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use tupled_engine::Space;
use tupled_hub::Hub;
use tupled_model::call::Call;
use tupled_model::error::{Code, refuse};
use tupled_model::event::EventKind;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;
use tupled_model::template::Template;
use tupled_model::token::Id;

use crate::clocks::{Clocks, Reading};
use crate::entries;
use crate::error::Result;
use crate::metadata::{self, Identity, Metadata, Reflection, SiteId};
use crate::permit::Bounds;
use crate::settings::{LINK, Settings};
use crate::site::Site;
use crate::wire::{Answer, Change, Query, Question, malformed};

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
    let Ok((Some(reflection), _)) = hub.with_space(into, |space, _| Reflection::load(space, 0)) else { return };
    let owner = hub.with_space(&reflection.space, |space, _| {
        metadata::entries(space, LINK, None).iter().any(|link| {
            let settings = Settings::parse(link.data(), &reflection.space, hub.limits());
            link.key() == Some(reflection.link.as_str())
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
    let reflection = match Reflection::load(space, 0) {
        Some(reflection) if reflection.space == owner && reflection.link == link => return Ok(reflection),
        None if space.entry_count() == 0 && Identity::load(space, 0).is_none() => {
            Reflection { space: owner.into(), link: link.into(), source: String::new(), cursor: None }
        }
        _ => return Err(refuse!(Conflict, "the space {} is in use; drop it, or mirror into another", space.name())),
    };
    reflection.store(space, 0);
    protect(space);
    Ok(reflection)
}

struct Mirror<'a> {
    site: &'a Site,
    link: &'a str,
    into: &'a str,
    template: &'a Template,
    /// From an original's id to its copy's. A copy carries the first as its attachment.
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
        let mut reflection = site.hub.with_space(self.into, |space, _| adopt(space, &site.space, link))?.0?;
        self.report(None);
        self.index().await?;
        let mut cursor = reflection.cursor.clone();
        loop {
            // Only its own link will do: another route may share other types, and one cursor cannot span two filters.
            site.until(|state| state.connection_of(link).is_some()).await;
            let Some(open) = site.state.lock().connection_of(link).cloned() else { continue };
            let (peer, route) = (open.peer, open.permit.read.then(|| vec![open.session]));
            let filter = (self.template.type_text(), self.template.pattern().text(), &open.permit.bounds);
            let source =
                format!("{peer} {:x}", metadata::subject(&serde_json::to_string(&filter).expect("it is JSON")));
            let forbidden =
                || refuse!(NoPerm, "the link's token and share do not let it read {}", self.template.type_text());
            if std::mem::replace(&mut reflection.source, source.clone()) != source {
                cursor = None;
            }
            if cursor.is_none() {
                self.doubted = Some(self.copies.keys().copied().collect());
            }
            let (changes, next, theirs) =
                match self.follow((peer, route.ok_or_else(forbidden)?), cursor.as_deref()).await {
                    Ok(Answer::Changes(changes, next, sent_at)) => (changes, next, sent_at),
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
            let clocks = Clocks { theirs, ours: Reading::of(site.hub.now()) };
            cursor = Some(self.apply(changes, next, clocks, &mut reflection).await?);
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
        let (all, mut after, mut done) = (metadata::template("*"), Id(0), false);
        while !done {
            (done, _) = self.site.hub.with_space(self.into, |space, _| {
                space.walk_slice(&all, None, &mut after, |copy| {
                    self.copies.insert(Id::parse(copy.status().attachment.as_deref().unwrap_or_default()), copy.id);
                    ControlFlow::Continue(())
                })
            })?;
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    async fn change(&mut self, work: impl FnOnce(&mut Self, &mut Space) -> Result) -> Result {
        let (site, into) = (self.site, self.into);
        let (outcome, position) = site.hub.with_space(into, |space, now| {
            if space.read_only.is_none() {
                return Err(refuse!(NotFound, "{into} is no longer a mirror"));
            }
            space.catch_up(now);
            let outcome = work(self, space);
            space.wake_favouring(&[]);
            outcome
        })?;
        site.hub.settle(position).await.and(outcome)
    }

    /// Gives the next cursor. It is stored with the changes, but not in mid-listing, where a restart must begin again.
    async fn apply(
        &mut self,
        changes: Vec<Change>,
        cursor: String,
        clocks: Clocks,
        reflection: &mut Reflection,
    ) -> Result<String> {
        let synced = changes.iter().any(|change| matches!(change, Change::Synced));
        reflection.cursor = self.doubted.is_none().then(|| cursor.clone());
        self.change(|mirror, space| {
            changes.into_iter().try_for_each(|change| mirror.apply_change(space, change, clocks))?;
            reflection.store(space, 0);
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
            reflection.cursor = Some(cursor.clone());
            self.change(|_, space| {
                reflection.store(space, 0);
                Ok(())
            })
            .await?;
        }
        Ok(cursor)
    }

    fn apply_change(&mut self, space: &mut Space, change: Change, clocks: Clocks) -> Result {
        let original = match change {
            Change::Synced => return Ok(()),
            Change::Gone(id, number) => {
                let event = EventKind::ALL.into_iter().find(|kind| kind.removes() && *kind as u8 == number);
                self.remove(space, Id(id), event.ok_or_else(malformed)?);
                Id(id)
            }
            Change::Present(mut load) => {
                clocks.align(&mut load.0);
                let (id, original) = (load.0.id, load.unpack(space.now())?);
                self.copies.insert(id, entries::put_copy(space, self.copies.get(&id).copied(), original)?);
                id
            }
        };
        if let Some(doubted) = &mut self.doubted {
            doubted.remove(&original);
        }
        Ok(())
    }

    fn remove(&mut self, space: &mut Space, original: Id, event: EventKind) {
        if let Some(copy) = self.copies.remove(&original) {
            entries::remove(space, copy, event);
        }
    }
}
