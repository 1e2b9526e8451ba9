//! `follow` in linked spaces.
//!
//! Events come only from rounds in which every space is asked and none waits, so a busy space cannot crowd out the
//! rest. Between rounds a question waits at each space, only to say when to ask again.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{Stream, StreamExt, stream};
use tokio::sync::watch;
use tupled_hub::Next;
use tupled_model::call::Call;
use tupled_model::error::Code;
use tupled_model::parameter::Param;
use tupled_model::request::{Action, Follow, Origin, Request, Scope};
use tupled_model::response::{Reply, Response};
use tupled_model::time::Span;
use tupled_model::token::Cursor;

use crate::bookmark::{Bookmark, HERE};
use crate::clocks::{Reading, Since};
use crate::error::Result;
use crate::gather::Round;
use crate::merge::{Account, Merge, Page};
use crate::metadata::SiteId;
use crate::parts::{Part, Parts};
use crate::permit::{Bounds, Need};
use crate::reach::{LOCAL, Reach};
use crate::site::Site;
use crate::state::State;
use crate::telling::page_of;
use crate::tree::Addressee;
use crate::wire::{Answer, Query, Question, SILENCE, malformed};

/// A cursor moves past changes of no interest at least this often, or a busy space's history could leave it behind.
const LONGEST_LEG: Duration = Duration::from_secs(10);
/// How soon a space that could be reached, and yet failed, is asked again.
const RETRY: Duration = Duration::from_secs(1);
/// A round asks for this many times the limit in all, and no more.
const OVERDRAW: usize = 4;
/// How many spaces that are no longer known a cursor keeps, in case they come back.
const MOST_STRANGERS: usize = 64;

struct Following {
    scope: Scope,
    request: Request,
    next: Next,
    /// The caller's template, for the other spaces.
    call: Call<'static>,
    merge: Merge,
    /// The sites that gave a page in the last round.
    answered: Parts,
    has_failures: bool,
}

/// A space has no site until it is first linked, and `opened` is rung then.
pub async fn follow(
    site: impl Fn() -> Option<Arc<Site>>,
    mut opened: watch::Receiver<()>,
    scope: Scope,
    request: Request,
    next: Next,
) -> Reply {
    let Action::Follow(follow) = &request.action else { return next.run(request).await };
    let (began, wait) = (Instant::now(), request.wait.to_duration().unwrap_or(Duration::MAX));
    let mut call = (*next.call).clone();
    let (since, mut is_first) = (Some(Reading::of(next.hub.now())), call.get(Param::After).is_none());
    let bookmark = match call.remove(Param::After).as_deref() {
        after @ (None | Some("start")) => {
            let (lists, since) = (follow.current, since.filter(|_| after.is_none()));
            Bookmark { lists, owes_synced: lists, since, places: BTreeMap::new() }
        }
        Some(text) => Bookmark::parse(text)?,
    };
    [Param::Scope, Param::RequestId].into_iter().for_each(|param| _ = call.remove(param));
    let call = call.with(Param::Cursors, "true").with(Param::Current, bookmark.lists.to_string());
    let merge = Merge::new(bookmark, (**follow).clone(), if let Scope::Named(name) = &scope { name } else { LOCAL });
    let mut following = Following { scope, request, next, call, merge, answered: Parts::new(), has_failures: false };
    loop {
        opened.mark_unchanged();
        let site = site();
        let mut topology = site.as_ref().map_or_else(|| opened.clone(), |site| site.topology.subscribe());
        following.round(site.as_deref(), std::mem::take(&mut is_first)).await?;
        let left = wait.saturating_sub(began.elapsed());
        if !following.merge.is_empty() || left < Duration::from_millis(1) {
            break;
        }
        let leg = left.min(if following.has_failures { RETRY } else { LONGEST_LEG });
        tokio::select! {
            ending = following.watch(site.as_deref(), leg) => match ending? {
                Ending::Cancelled => break,
                Ending::Quiet if leg == left => break,
                _ => {}
            },
            Ok(()) = topology.changed() => {}
        }
    }
    Ok(Some(following.merge.finish()))
}

enum Ending {
    News,
    Quiet,
    Cancelled,
}

/// What came of asking one space.
enum Said {
    Page(Page),
    TooOld,
    /// It may show this caller nothing.
    Nothing,
}

impl Said {
    /// What two parts of a space said.
    fn join(self, other: Said) -> Said {
        match (self, other) {
            (Said::Nothing, said) | (said, Said::Nothing) => said,
            (Said::Page(one), Said::Page(other)) => one.join(other).map_or(Said::TooOld, Said::Page),
            _ => Said::TooOld,
        }
    }
}

impl Following {
    async fn round(&mut self, site: Option<&Site>, is_first: bool) -> Result {
        let types = self.merge.follow.template.type_text();
        let reach = site.map(|site| site.state.lock().reach(&self.scope, Need::Read, types));
        let Reach { mut parts, mut unreachable } = reach.unwrap_or_default();
        let asked = BTreeSet::from_iter(parts.keys().map(|part| part.site));
        let (bookmark, limit) = (&self.merge.bookmark, self.merge.follow.limit);
        let mut departed = match site {
            Some(site) => self.departed(&site.state.lock(), &asked, unreachable.is_empty()),
            None => Vec::from_iter(bookmark.places.keys().copied().filter(|site| *site != HERE)),
        };
        let sent = Reading::of(self.next.hub.now());
        let since = bookmark.since.filter(|_| !is_first && !bookmark.lists).map(|then| Since { then, sent });
        let share = (limit.saturating_mul(OVERDRAW) / parts.len().max(1)).clamp(1, limit);
        let (mut accounts, mut failed) = (Vec::new(), BTreeSet::new());
        let here = (self.scope == Scope::All).then(|| self.ask_here(limit, Duration::ZERO));
        let here = stream::iter(here).then(|asking| asking);
        let others = self.ask_others(site, parts.clone(), share, Duration::ZERO, since);
        let mut answers = BTreeMap::<SiteId, Result<Said>>::new();
        for (from, said) in stream::select(here, others).collect::<Vec<_>>().await {
            let earlier = answers.remove(&from).unwrap_or(Ok(Said::Nothing));
            answers.insert(from, earlier.and_then(|earlier| Ok(earlier.join(said?))));
        }
        for (from, said) in answers {
            let name = site.filter(|_| from != HERE).map_or(LOCAL.into(), |site| site.state.lock().name_of(from));
            match said {
                Ok(Said::Page(page)) => accounts.push(Account { site: from, name, page: Some(page) }),
                Ok(Said::TooOld) => accounts.push(Account { site: from, name, page: None }),
                Ok(Said::Nothing) if self.merge.bookmark.lists => departed.push(from),
                Ok(Said::Nothing) => {}
                Err(error) if from == HERE => return Err(error),
                Err(error) if self.scope != Scope::All && matches!(error.code, Code::Invalid | Code::Limit) => {
                    return Err(error.within(format_args!("the linked space {name}")));
                }
                Err(_) => _ = failed.insert(name),
            }
        }
        parts.retain(|part, _| accounts.binary_search_by_key(&part.site, |account| account.site).is_ok());
        (self.answered, self.has_failures) = (parts, !failed.is_empty());
        unreachable.append(&mut failed);
        self.merge.unreachable = unreachable;
        self.merge.add(&departed, accounts, self.next.hub.now());
        Ok(())
    }

    /// The spaces of the bookmark that are no longer followed, as against those that are only out of reach.
    fn departed(&self, state: &State, asked: &BTreeSet<SiteId>, is_all_in_reach: bool) -> Vec<SiteId> {
        let bookmark = &self.merge.bookmark;
        let is_asked = |site: &SiteId| asked.contains(site) || (*site == HERE && self.scope == Scope::All);
        let missing = Vec::from_iter(bookmark.places.iter().filter(|(site, _)| !is_asked(site)));
        if missing.is_empty() {
            return Vec::new();
        }
        let (known, reachable) = (state.map.known(), state.map.reachable());
        let newcomers = asked.iter().filter(|site| !bookmark.places.contains_key(site));
        let new_names = BTreeSet::from_iter(newcomers.map(|site| state.name_of(*site)));
        let is_crowded = missing.iter().filter(|(site, _)| !known.contains(site)).count() > MOST_STRANGERS;
        let gone = missing.into_iter().filter(|(site, place)| {
            // After a restart, those behind a link that is down are unknown too, so only a whole map can tell.
            let is_left_out = bookmark.lists && (is_all_in_reach || reachable.contains_key(site));
            is_left_out || (!known.contains(site) && (is_crowded || new_names.contains(&place.name)))
        });
        gone.map(|(site, _)| *site).collect()
    }

    async fn watch(&mut self, site: Option<&Site>, leg: Duration) -> Result<Ending> {
        let (began, here) = (Instant::now(), stream::once(self.ask_here(1, leg)));
        let mut answers = pin!(stream::select(here, self.ask_others(site, self.answered.clone(), 1, leg, None)));
        while let Some((from, said)) = answers.next().await {
            match said {
                Ok(Said::Page(page)) if page.events.is_empty() => {
                    self.merge.skip(from, &page);
                    if from == HERE && began.elapsed() < leg / 2 && self.request.id.is_some() {
                        return Ok(Ending::Cancelled);
                    }
                }
                Ok(Said::Page(_) | Said::TooOld) => return Ok(Ending::News),
                Err(error) if from == HERE => return Err(error),
                _ => {}
            }
        }
        Ok(Ending::Quiet)
    }

    /// Outside the scope it matches nothing, and is there for `cancel` to find.
    fn ask_here(&self, limit: usize, wait: Duration) -> impl Future<Output = (SiteId, Result<Said>)> + use<> {
        let bookmark = &self.merge.bookmark;
        let from = match bookmark.after(HERE).map(Cursor::parse) {
            Some(Ok(cursor)) => Origin::At(cursor),
            Some(Err(_)) => Origin::Start,
            None => Origin::Now,
        };
        let mut follow = Follow { from, current: bookmark.lists, cursors: true, limit, ..self.merge.follow.clone() };
        let mut request = Request { wait: Span::from(wait), ..self.request.clone() };
        if self.scope != Scope::All {
            Arc::make_mut(&mut follow.template).narrowing.among = Some([].into());
            (follow.from, follow.current, request.condition) = (Origin::Now, false, None);
        }
        request.action = Action::Follow(follow.into());
        let reply = self.next.clone().run(request);
        async move {
            let said = match reply.await {
                Ok(Some(Response::Events(page))) => {
                    Ok(Said::Page(Page { events: page.events.into(), cursor: page.cursor, filter: 0 }))
                }
                Err(error) if error.code == Code::TooOld => Ok(Said::TooOld),
                reply => reply.map(|_| Said::Nothing),
            };
            (HERE, said)
        }
    }

    fn ask_others<'a>(
        &self,
        site: Option<&'a Site>,
        parts: Parts,
        limit: usize,
        wait: Duration,
        since: Option<Since>,
    ) -> impl Stream<Item = (SiteId, Result<Said>)> + Send + use<'a> {
        let address = |site| {
            let words = self.merge.bookmark.after(site).map(|after| vec![Param::After.name().into(), after.into()]);
            Addressee { site, words: words.unwrap_or_default() }
        };
        let call =
            self.call.clone().with(Param::Limit, limit.to_string()).with(Param::Wait, Span::from(wait).to_string());
        let question =
            Question::Follow(Query::new(&call, &self.request.access.name, Bounds::of(&self.request.access)), since);
        let round = if wait.is_zero() { Round::whole(SILENCE) } else { Round { wait, patience: RETRY, eager: true } };
        let (answers, now) = (site.map(|site| site.ask_each(parts, &address, &question, round)), self.next.hub.now());
        stream::iter(answers).flatten().map(move |(Part { site: from, .. }, answer)| {
            let said = answer.and_then(|answer| match answer {
                Answer::Events(events, cursor, filter) => page_of(events, &cursor, filter, now).map(Said::Page),
                Answer::TooOld => Ok(Said::TooOld),
                Answer::Nothing => Ok(Said::Nothing),
                _ => Err(malformed()),
            });
            (from, said)
        })
    }
}
