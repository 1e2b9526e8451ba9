//! `list`, `count` and `purge` in linked spaces.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use tupled_hub::Next;
use tupled_model::access::Access;
use tupled_model::call::Call;
use tupled_model::error::{clip, refuse};
use tupled_model::json;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;
use tupled_model::request::{Action, Request, Scope, Task};
use tupled_model::response::{Count, Page, Reply, Response};
use tupled_model::token::Id;

use crate::error::Result;
use crate::gather::Round;
use crate::metadata::SiteId;
use crate::parts::{Part, Parts};
use crate::permit::{Bounds, Need};
use crate::reach::{LOCAL, Reach};
use crate::site::Site;
use crate::wire::{Answer, Query, Question, Stillness, malformed};

/// A link that falls silent ends the wait much sooner.
const PATIENCE: Duration = Duration::from_secs(60);
const PAGE_BYTES: usize = 16 << 20;
/// How often, and for how long, it looks again because entries moved while it looked.
const MOST_REPEATS: u32 = 7;
const LONGEST_REPEATING: Duration = Duration::from_secs(2);

struct Scan<'a> {
    site: &'a Site,
    call: Call<'static>,
    access: Arc<Access>,
    parts: Parts,
    unreachable: BTreeSet<String>,
    newest_first: bool,
    began: Instant,
    /// An entry may have been met twice, or not at all.
    is_disturbed: bool,
}

/// A space with no links has no `site`.
pub async fn scan(site: Option<&Site>, scope: &Scope, request: Request, next: Next) -> Reply {
    let (began, may_repeat, mut repeats) = (Instant::now(), *scope == Scope::All && request.op != Op::Purge, 0);
    loop {
        let (response, is_disturbed) = look(site, scope, request.clone(), next.clone()).await?;
        if !is_disturbed || !may_repeat || repeats == MOST_REPEATS || began.elapsed() > LONGEST_REPEATING {
            return Ok(response);
        }
        tokio::time::sleep(Duration::from_millis(1 << repeats)).await;
        repeats += 1;
    }
}

/// Also says whether it was disturbed.
async fn look(
    site: Option<&Site>,
    scope: &Scope,
    mut request: Request,
    next: Next,
) -> Result<(Option<Response>, bool)> {
    let (mut call, began) = ((*next.call).clone(), Instant::now());
    call.remove(Param::Scope);
    if let Some(id) = &mut request.id {
        // Each space remembers its own part of the call.
        id.fingerprint = call.fingerprint();
    }
    let Action::Scan(own) = &request.action else { return Ok((next.run(request).await?, false)) };
    let limit = if let Task::List { limit, .. } = own.task { limit } else { 0 };
    let resume = call.remove(Param::After).filter(|page| page.starts_with('s')).map(|page| {
        let parsed = page.split_once('-').and_then(|(site, after)| Some((SiteId::parse(site)?, after.to_owned())));
        parsed.ok_or_else(|| {
            refuse!(Invalid, "after: {:?} is not a page; pass the \"next\" of the last reply", clip(&page))
        })
    });
    let (resume, access, newest_first) = (resume.transpose()?, request.access.clone(), own.newest_first);
    let mut response = match &own.task {
        _ if *scope == Scope::All && resume.is_none() => next.run(request).await?,
        Task::List { bodies, .. } => Some(Response::Page(Box::new(Page { bodies: *bodies, ..Page::default() }))),
        Task::Count(Some(_)) => Some(Response::Count(Box::new(Count { groups: Some(Vec::new()), ..Count::default() }))),
        _ => Some(Response::count(0)),
    };
    let mut scan = site.map(|site| {
        let need = if call.op == Op::Purge { Need::Take } else { Need::Read };
        let Reach { parts, unreachable } =
            site.state.lock().reach(scope, need, call.get(Param::Type).unwrap_or_default());
        Scan { site, call, access, parts, unreachable, newest_first, began, is_disturbed: false }
    });
    let unreachable = match &mut response {
        Some(Response::Count(count)) => {
            if let Some(scan) = &mut scan {
                scan.add_counts(count).await;
            }
            &mut count.unreachable
        }
        Some(Response::Page(page)) => {
            page.spaces.resize(page.entries.len(), LOCAL.into());
            if let Some(scan) = &mut scan {
                scan.fill_page(page, limit, resume).await;
            }
            &mut page.unreachable
        }
        _ => return Ok((response, false)),
    };
    let is_disturbed = scan.as_mut().is_some_and(|scan| {
        scan.note(scan.site.stillness(scan.call.get(Param::Type).unwrap_or_default(), &Bounds::of(&scan.access)));
        scan.is_disturbed
    });
    *unreachable = Some(scan.into_iter().flat_map(|scan| scan.unreachable).collect());
    Ok((response, is_disturbed))
}

impl Scan<'_> {
    fn note(&mut self, stillness: Stillness) {
        self.is_disturbed |= stillness.is_some_and(|still_for| still_for <= self.began.elapsed());
    }

    fn question(&self) -> Question {
        Question::Run(Query::new(&self.call, &self.access.name, Bounds::of(&self.access)))
    }

    fn give_up_on(&mut self, site: SiteId) {
        self.unreachable.insert(self.site.state.lock().name_of(site));
    }

    /// Counts cannot be added if their parts have entries in common, so one of those is left out and its site named.
    fn countable_parts(&mut self) -> Parts {
        let mut kept = Parts::new();
        for (part, route) in std::mem::take(&mut self.parts) {
            if self.call.op == Op::Count && kept.range(Part::from(part.site)..).any(|(other, _)| other.overlaps(&part))
            {
                self.give_up_on(part.site);
            } else {
                kept.insert(part, route);
            }
        }
        kept
    }

    async fn add_counts(&mut self, total: &mut Count) {
        let mut groups = BTreeMap::from_iter(total.groups.iter_mut().flat_map(std::mem::take));
        let is_json = |value: &str| json::check(value, json::DEEPEST).is_ok_and(|compact| compact == value);
        let parts = self.countable_parts();
        let mut answers = self.site.ask_all(parts, &self.question(), Round::whole(PATIENCE));
        while let Some((Part { site, .. }, answer)) = answers.next().await {
            match answer {
                Ok(Answer::Nothing) => {}
                Ok(Answer::Count(count, theirs, stillness))
                    if theirs.iter().all(|(value, _)| value.as_deref().is_none_or(is_json)) =>
                {
                    self.note(stillness);
                    total.count = total.count.saturating_add(count);
                    for (value, count) in theirs {
                        let sum = groups.entry(value).or_default();
                        *sum = sum.saturating_add(count);
                    }
                }
                _ => self.give_up_on(site),
            }
        }
        if let Some(all) = &mut total.groups {
            all.extend(groups);
        }
    }

    /// This space first, then each other in order of id. A page in another is that space's id, `-` and its own page.
    async fn fill_page(&mut self, page: &mut Page, limit: usize, resume: Option<(SiteId, String)>) {
        let (start, after) = resume.unwrap_or_default();
        let mut rest = self.parts.split_off(&start.into());
        // The first is asked alone, since it fills most pages of a long list.
        let site = rest.keys().next().map(|part| part.site);
        let first = rest.extract_if(.., |part, _| Some(part.site) == site).collect();
        if site == Some(start) && !after.is_empty() {
            self.call.set(Param::After, after);
        }
        self.add_pages(page, limit, first).await;
        self.call.remove(Param::After);
        self.add_pages(page, limit, rest).await;
    }

    async fn add_pages(&mut self, page: &mut Page, limit: usize, parts: Parts) {
        let sites = Vec::from_iter(parts.keys().map(|part| part.site));
        let (mut answers, mut early) = (None, BTreeMap::<_, Vec<_>>::new());
        for of_one in sites.chunk_by(|one, other| one == other) {
            let to = of_one[0];
            let room = limit.saturating_sub(page.entries.len());
            let bytes: usize = page.entries.iter().filter_map(Response::entry).map(|entry| entry.content_len()).sum();
            if page.next.is_some() || room == 0 || bytes > PAGE_BYTES {
                page.next.get_or_insert_with(|| format!("{to}-"));
                return;
            }
            self.call.set(Param::Limit, room.to_string());
            let answers = answers
                .get_or_insert_with(|| self.site.ask_all(parts.clone(), &self.question(), Round::whole(PATIENCE)));
            while early.get(&to).map_or(0, Vec::len) < of_one.len()
                && let Some((part, answer)) = answers.next().await
            {
                early.entry(part.site).or_default().push(answer);
            }
            match early.remove(&to).and_then(|answers| self.page_of(answers, room).ok()) {
                Some((entries, next)) => {
                    page.entries.extend(entries);
                    page.spaces.resize(page.entries.len(), self.site.state.lock().name_of(to).into());
                    page.next = next.map(|after| format!("{to}-{after}"));
                }
                None => self.give_up_on(to),
            }
        }
    }

    /// Joins the pages of a site's parts, as far as all of them have got.
    fn page_of(&mut self, answers: Vec<Result<Answer>>, room: usize) -> Result<(Vec<Response>, Option<Id>)> {
        let (mut loads, mut ends) = (Vec::new(), Vec::new());
        for answer in answers {
            match answer? {
                Answer::Nothing => {}
                Answer::Entries(more, next, stillness) => {
                    self.note(stillness);
                    loads.extend(more);
                    ends.extend(next.as_deref().map(Id::parse));
                }
                _ => return Err(malformed()),
            }
        }
        let rank = |id: Id| if self.newest_first { !id.0 } else { id.0 };
        let end = ends.into_iter().min_by_key(|end| rank(*end));
        loads.retain(|load| end.is_none_or(|end| rank(load.0.id) <= rank(end)));
        loads.sort_by_key(|load| rank(load.0.id));
        loads.dedup_by_key(|load| load.0.id);
        let entries = loads.iter().take(room).map(|load| load.unpack(self.site.hub.now()).map(Response::Entry));
        // It was asked before the spaces ahead of it took up some of the room.
        let next = if loads.len() > room { Some(loads[room - 1].0.id) } else { end };
        Ok((entries.collect::<Result<_>>()?, next))
    }
}
