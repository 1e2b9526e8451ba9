//! `list`, `count` and `purge` in linked spaces.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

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

use crate::error::Result;
use crate::gather::Round;
use crate::map::Route;
use crate::metadata::SiteId;
use crate::permit::{Bounds, Need};
use crate::reach::{LOCAL, Reach};
use crate::site::Site;
use crate::tree;
use crate::wire::{Answer, Query, Question, malformed};

/// A link that falls silent ends the wait much sooner.
const PATIENCE: Duration = Duration::from_secs(60);
const PAGE_BYTES: usize = 16 << 20;

struct Scan<'a> {
    site: &'a Site,
    call: Call<'static>,
    access: Arc<Access>,
    routes: BTreeMap<SiteId, Route>,
    unreachable: BTreeSet<String>,
}

/// A space with no links has no `site`.
pub async fn scan(site: Option<&Site>, scope: &Scope, mut request: Request, next: Next) -> Reply {
    let mut call = (*next.call).clone();
    call.remove(Param::Scope);
    if let Some(id) = &mut request.id {
        // Each space remembers its own part of the call.
        id.fingerprint = call.fingerprint();
    }
    let Action::Scan(own) = &request.action else { return next.run(request).await };
    let limit = if let Task::List { limit, .. } = own.task { limit } else { 0 };
    let resume = call.remove(Param::After).filter(|page| page.starts_with('s')).map(|page| {
        let parsed = page.split_once('-').and_then(|(site, after)| Some((SiteId::parse(site)?, after.to_owned())));
        parsed.ok_or_else(|| {
            refuse!(Invalid, "after: {:?} is not a page; pass the \"next\" of the last reply", clip(&page))
        })
    });
    let (resume, access) = (resume.transpose()?, request.access.clone());
    let mut response = match &own.task {
        _ if *scope == Scope::All && resume.is_none() => next.run(request).await?,
        Task::List { bodies, .. } => Some(Response::Page(Box::new(Page { bodies: *bodies, ..Page::default() }))),
        Task::Count(Some(_)) => Some(Response::Count(Box::new(Count { groups: Some(Vec::new()), ..Count::default() }))),
        _ => Some(Response::count(0)),
    };
    let mut scan = site.map(|site| Scan::new(site, scope, call, access));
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
        _ => return Ok(response),
    };
    *unreachable = Some(scan.into_iter().flat_map(|scan| scan.unreachable).collect());
    Ok(response)
}

impl<'a> Scan<'a> {
    fn new(site: &'a Site, scope: &Scope, call: Call<'static>, access: Arc<Access>) -> Scan<'a> {
        let need = if call.op == Op::Purge { Need::Take } else { Need::Read };
        let Reach { routes, unreachable } =
            site.state.lock().reach(scope, need, call.get(Param::Type).unwrap_or_default());
        Scan { site, call, access, routes, unreachable }
    }

    fn question(&self) -> Question {
        Question::Run(Query::new(&self.call, &self.access.name, Bounds::of(&self.access)))
    }

    fn give_up_on(&mut self, site: SiteId) {
        self.unreachable.insert(self.site.state.lock().name_of(site));
    }

    async fn add_counts(&mut self, total: &mut Count) {
        let mut groups = BTreeMap::from_iter(total.groups.iter_mut().flat_map(std::mem::take));
        let is_json = |value: &str| json::check(value, json::DEEPEST).is_ok_and(|compact| compact == value);
        let mut answers = self.site.ask_all(&tree::join(self.routes.clone()), self.question(), Round::whole(PATIENCE));
        while let Some((site, answer)) = answers.next().await {
            match answer {
                Ok(Answer::Nothing) => {}
                Ok(Answer::Count(count, parts))
                    if parts.iter().all(|(value, _)| value.as_deref().is_none_or(is_json)) =>
                {
                    total.count = total.count.saturating_add(count);
                    for (value, count) in parts {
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
        let mut rest = self.routes.split_off(&start);
        // The first is asked alone, since it fills most pages of a long list.
        let first = BTreeMap::from_iter(rest.pop_first());
        if first.contains_key(&start) && !after.is_empty() {
            self.call.set(Param::After, after);
        }
        self.add_pages(page, limit, first).await;
        self.call.remove(Param::After);
        self.add_pages(page, limit, rest).await;
    }

    async fn add_pages(&mut self, page: &mut Page, limit: usize, routes: BTreeMap<SiteId, Route>) {
        let (sites, mut answers, mut early) = (Vec::from_iter(routes.keys().copied()), None, BTreeMap::new());
        let stops = tree::join(routes);
        for to in sites {
            let room = limit.saturating_sub(page.entries.len());
            let bytes: usize = page.entries.iter().filter_map(Response::entry).map(|entry| entry.content_len()).sum();
            if page.next.is_some() || room == 0 || bytes > PAGE_BYTES {
                page.next.get_or_insert_with(|| format!("{to}-"));
                return;
            }
            self.call.set(Param::Limit, room.to_string());
            let answers =
                answers.get_or_insert_with(|| self.site.ask_all(&stops, self.question(), Round::whole(PATIENCE)));
            while !early.contains_key(&to)
                && let Some((site, answer)) = answers.next().await
            {
                early.insert(site, answer);
            }
            match early.remove(&to).and_then(|answer| self.page_of(answer, room).ok()) {
                Some((entries, next)) => {
                    page.entries.extend(entries);
                    page.spaces.resize(page.entries.len(), self.site.state.lock().name_of(to).into());
                    page.next = next.map(|after| format!("{to}-{after}"));
                }
                None => self.give_up_on(to),
            }
        }
    }

    fn page_of(&self, answer: Result<Answer>, room: usize) -> Result<(Vec<Response>, Option<String>)> {
        match answer? {
            Answer::Nothing => Ok((Vec::new(), None)),
            Answer::Entries(loads, next) => {
                let entries = loads.iter().take(room).map(|load| load.unpack(self.site.hub.now()).map(Response::Entry));
                // It was asked before the spaces ahead of it took up some of the room.
                let next = if loads.len() > room { Some(loads[room - 1].0.id.to_string()) } else { next };
                Ok((entries.collect::<Result<_>>()?, next))
            }
            _ => Err(malformed()),
        }
    }
}
