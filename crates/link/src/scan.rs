//! `list`, `count` and `purge` with `scope all`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tupled_hub::Next;
use tupled_model::access::Access;
use tupled_model::call::Call;
use tupled_model::error::{clip, refuse};
use tupled_model::json;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;
use tupled_model::request::{Action, Request, Task};
use tupled_model::response::{Count, Page, Reply, Response};

use crate::error::Result;
use crate::map::Route;
use crate::metadata::SiteId;
use crate::permit::{Bounds, Need};
use crate::site::Site;
use crate::wire::{Answer, Query, Question, malformed};

/// A link that falls silent ends the wait much sooner.
const PATIENCE: Duration = Duration::from_secs(60);
const PAGE_BYTES: usize = 16 << 20;

struct Scan<'a> {
    site: &'a Site,
    call: Call<'static>,
    access: Arc<Access>,
    routes: BTreeMap<SiteId, Route>,
    unreachable: Vec<String>,
}

/// A space with no links has no `site`.
pub async fn scan(site: Option<&Site>, mut request: Request, next: Next) -> Reply {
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
    let mut response = next.run(request).await?;
    let mut scan = site.map(|site| Scan::new(site, call, access));
    let unreachable = match &mut response {
        Some(Response::Count(count)) => {
            if let Some(scan) = &mut scan {
                scan.add_counts(count).await;
            }
            &mut count.unreachable
        }
        Some(Response::Page(page)) => {
            if resume.is_some() {
                **page = Page { bodies: page.bodies, ..Page::default() };
            }
            if let Some(scan) = &mut scan {
                scan.fill_page(page, limit, resume).await;
            }
            &mut page.unreachable
        }
        _ => return Ok(response),
    };
    let names = unreachable.insert(scan.map(|scan| scan.unreachable).unwrap_or_default());
    names.sort_unstable();
    names.dedup();
    Ok(response)
}

impl<'a> Scan<'a> {
    fn new(site: &'a Site, call: Call<'static>, access: Arc<Access>) -> Scan<'a> {
        let (state, need) = (site.state.lock(), if call.op == Op::Purge { Need::Take } else { Need::Read });
        let reachable = state.map.reachable();
        let away = state.map.known().into_iter().filter(|site| !reachable.contains_key(site));
        let unreachable = away.map(|site| state.name_of(site)).chain(state.map.never_met(&reachable)).collect();
        let routes = state.map.routes(need, call.get(Param::Type).unwrap_or_default());
        Scan { site, call, access, routes, unreachable }
    }

    async fn ask(&self, to: SiteId) -> Result<Answer> {
        let question = Question::Run(Query::new(&self.call, &self.access.name, Bounds::of(&self.access)));
        self.site.ask((to, self.routes[&to].clone()), question, None, PATIENCE).await
    }

    fn give_up_on(&mut self, site: SiteId) {
        self.unreachable.push(self.site.state.lock().name_of(site));
    }

    async fn add_counts(&mut self, total: &mut Count) {
        let mut groups = BTreeMap::from_iter(total.groups.iter_mut().flat_map(std::mem::take));
        let is_json = |value: &str| json::check(value, json::DEEPEST).is_ok_and(|compact| compact == value);
        let sites: Vec<SiteId> = self.routes.keys().copied().collect();
        for (site, answer) in sites.iter().zip(join_all(sites.iter().map(|to| self.ask(*to))).await) {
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
                _ => self.give_up_on(*site),
            }
        }
        if let Some(all) = &mut total.groups {
            all.extend(groups);
        }
    }

    /// This space first, then each other in order of id. A page in another is that space's id, `-` and its own page.
    async fn fill_page(&mut self, page: &mut Page, limit: usize, mut resume: Option<(SiteId, String)>) {
        let first = resume.as_ref().map_or(SiteId(0), |(site, _)| *site);
        for to in self.routes.range(first..).map(|(to, _)| *to).collect::<Vec<_>>() {
            let room = limit.saturating_sub(page.entries.len());
            if page.next.is_some() {
                break;
            } else if room == 0
                || page.entries.iter().filter_map(Response::entry).map(|entry| entry.content_len()).sum::<usize>()
                    > PAGE_BYTES
            {
                page.next = Some(format!("{to}-"));
                break;
            }
            self.call.remove(Param::After);
            if let Some((_, after)) = resume.take().filter(|(site, after)| *site == to && !after.is_empty()) {
                self.call.set(Param::After, after);
            }
            self.call.set(Param::Limit, room.to_string());
            match self.page_at(to, room).await {
                Ok((entries, next)) => {
                    page.entries.extend(entries);
                    page.next = next.map(|after| format!("{to}-{after}"));
                }
                Err(_) => self.give_up_on(to),
            }
        }
    }

    async fn page_at(&self, site: SiteId, room: usize) -> Result<(Vec<Response>, Option<String>)> {
        match self.ask(site).await? {
            Answer::Nothing => Ok((Vec::new(), None)),
            Answer::Entries(loads, next) => {
                let entries = loads.iter().take(room).map(|load| load.unpack(self.site.hub.now()).map(Response::Entry));
                Ok((entries.collect::<Result<_>>()?, next))
            }
            _ => Err(malformed()),
        }
    }
}
