//! `list`, `count` and `purge` with `scope all`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tupled_engine::Reply;
use tupled_hub::Hub;
use tupled_model::access::Access;
use tupled_model::call::Call;
use tupled_model::error::clip;
use tupled_model::json::{self, Json, Object, write_string};
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use crate::answer::text;
use crate::map::Route;
use crate::notes::SiteId;
use crate::permit::{Bounds, Need};
use crate::site::Site;
use crate::wire::{Answer, Query, Question};
use crate::{Result, refuse};

/// A link that falls silent ends the wait much sooner.
const PATIENCE: Duration = Duration::from_secs(60);
const PAGE_BYTES: usize = 16 << 20;

struct Survey<'a> {
    site: Option<&'a Site>,
    access: &'a Access,
    routes: BTreeMap<SiteId, Route>,
    unreachable: Vec<String>,
}

/// `call` no longer has its scope. A space with no links has no `site`.
pub async fn survey(hub: &Hub, site: Option<&Site>, call: Call<'static>, access: &Arc<Access>) -> Reply {
    let mut survey = Survey { site, access, routes: BTreeMap::new(), unreachable: Vec::new() };
    if let Some(site) = site {
        let (state, need) = (site.state.lock(), if call.op == Op::Purge { Need::Take } else { Need::Read });
        let reachable = state.map.reachable();
        let away = state.map.known().into_iter().filter(|site| !reachable.contains_key(site));
        survey.unreachable = away.map(|site| state.name_of(site)).chain(state.map.never_met(&reachable)).collect();
        survey.routes = state.map.routes(need, call.get(Param::Type).unwrap_or_default());
    }
    let mut out = Vec::new();
    let mut result = Object::new(&mut out);
    match call.op {
        Op::List => survey.list(hub, call, access, &mut result).await?,
        _ => survey.count(hub, call, access, &mut result).await?,
    }
    survey.unreachable.sort_unstable();
    survey.unreachable.dedup();
    result.array("unreachable", &survey.unreachable, |name, out| write_string(name, out));
    drop(result);
    Ok(Some(out))
}

impl Survey<'_> {
    /// The site's reply, or its name if it gave none.
    async fn ask(&self, to: SiteId, call: &Call<'_>) -> Result<String, String> {
        let (Some(site), Some(route)) = (self.site, self.routes.get(&to)) else { return Ok("{}".into()) };
        let question = Question::Run(Query::new(call, &self.access.name, Bounds::of(self.access)));
        let reply = match site.ask((to, route.clone()), question, None, PATIENCE).await {
            Ok(Answer::Json(reply)) => json::check(&reply, json::DEEPEST).ok().map(|reply| reply.into_owned()),
            Ok(Answer::Nothing) => Some("{}".into()),
            _ => None,
        };
        reply.filter(|reply| reply.starts_with('{')).ok_or_else(|| site.state.lock().name_of(to))
    }

    async fn count(&mut self, hub: &Hub, call: Call<'static>, access: &Arc<Access>, result: &mut Object<'_>) -> Result {
        let mut replies = Vec::from_iter(hub.call(call.clone(), access).await?.map(text));
        for reply in join_all(self.routes.keys().map(|to| self.ask(*to, &call))).await {
            match reply {
                Ok(reply) => replies.push(reply),
                Err(name) => self.unreachable.push(name),
            }
        }
        let count = |of: Json<'_>| of.field("count").and_then(Json::integer::<u64>).unwrap_or(0);
        result.integer("count", replies.iter().map(|reply| count(Json::new(reply))).fold(0, u64::saturating_add));
        if call.get(Param::By).is_some() {
            let mut groups = BTreeMap::<Option<&str>, u64>::new();
            for group in replies.iter().filter_map(|reply| Json::new(reply).field("groups")).flat_map(Json::elements) {
                let total = groups.entry(group.field("value").map(Json::text)).or_default();
                *total = total.saturating_add(count(group));
            }
            let mut groups = Vec::from_iter(groups);
            groups.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
            result.array("groups", groups, |(value, count), out| {
                let mut group = Object::new(out);
                if let Some(value) = value {
                    group.raw("value", value);
                }
                group.integer("count", count);
            });
        }
        Ok(())
    }

    /// This space first, then each other in order of id. A page in another is that space's id, `-` and its own page.
    async fn list(
        &mut self,
        hub: &Hub,
        mut call: Call<'static>,
        access: &Arc<Access>,
        result: &mut Object<'_>,
    ) -> Result {
        let mut resume = None;
        if let Some(page) = call.get(Param::After).filter(|page| page.starts_with('s')) {
            let parsed = page.split_once('-').and_then(|(site, after)| Some((SiteId::parse(site)?, after.to_owned())));
            let unknown =
                || refuse!(Invalid, "after: {:?} is not a page; pass the \"next\" of the last reply", clip(page));
            resume = Some(parsed.ok_or_else(unknown)?);
            call.remove(Param::After);
        }
        // This also checks the call and the caller's rights, so it runs even when its entries are not needed.
        let here = hub.call(call.clone(), access).await?.map(text).unwrap_or_default();
        let limit: usize = call.get(Param::Limit).and_then(|limit| limit.parse().ok()).unwrap_or(100);
        let mut entries = Vec::new();
        let mut next = resume.is_none().then(|| add_page(&here, limit, &mut entries)).flatten();
        let first = resume.as_ref().map_or(SiteId(0), |(site, _)| *site);
        for to in self.routes.range(first..).map(|(to, _)| *to).collect::<Vec<_>>() {
            if next.is_some() {
                break;
            } else if entries.len() >= limit || entries.iter().map(String::len).sum::<usize>() > PAGE_BYTES {
                next = Some(format!("{to}-"));
                break;
            }
            call.remove(Param::After);
            if let Some((_, after)) = resume.take().filter(|(site, after)| *site == to && !after.is_empty()) {
                call.set(Param::After, after);
            }
            call.set(Param::Limit, (limit - entries.len()).to_string());
            match self.ask(to, &call).await {
                Ok(page) => next = add_page(&page, limit, &mut entries).map(|after| format!("{to}-{after}")),
                Err(name) => self.unreachable.push(name),
            }
        }
        result.array("entries", entries, |entry, out| out.extend(entry.into_bytes()));
        match next {
            Some(next) => result.string("next", &next),
            None => result.raw("next", "null"),
        };
        Ok(())
    }
}

/// Gives the page's `next`.
fn add_page(page: &str, limit: usize, entries: &mut Vec<String>) -> Option<String> {
    let (page, room) = (Json::new(page), limit - entries.len());
    entries
        .extend(page.field("entries").into_iter().flat_map(Json::elements).take(room).map(|entry| entry.text().into()));
    page.field("next")?.string().map(Into::into)
}
