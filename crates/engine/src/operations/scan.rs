//! `list`, `count`, `purge` and `retry`, which cover every match a slice at a time.

use std::ops::ControlFlow::{Break, Continue};

use tupled_model::access::{Access, Right};
use tupled_model::entry::{Claim, Entry, State};
use tupled_model::error::{Error, Exceeded};
use tupled_model::event::EventKind;
use tupled_model::identity::Identity;
use tupled_model::json::{Json, text_digest, write_string, written};
use tupled_model::request::{Grouping, Scan, Task};
use tupled_model::response::{Count, Page, Response};
use tupled_model::state::States;
use tupled_model::template::cause;
use tupled_model::token::Id;

use super::allowance::PAGE_BYTES;
use super::claims::revive;
use super::explain::{Findings, explain};
use super::flow_walk::FlowWalk;
use super::inputs::{Audience, add_inputs};
use super::unchanged::note_changes;
use crate::draft::Draft;
use crate::halt::Attempt;
use crate::history::History;
use crate::search::Sweep;

/// What a scan has found in its slices so far.
#[derive(Debug, Default)]
pub(crate) struct Progress {
    /// The newest id when it began.
    last: Option<Id>,
    pub count: usize,
    bytes: usize,
    listed: Vec<Response>,
    /// By the digest of the value: its JSON, if there is one, and how many entries have it.
    groups: foldhash::HashMap<Option<u64>, (Option<Box<str>>, usize)>,
    findings: Findings,
    flow: FlowWalk,
    /// What `unchanged_since` rules out.
    changed: foldhash::HashSet<Id>,
    dependants: Dependants,
}

/// The matches of a `retry` that died of a need. Reviving the need brings them back, perhaps before their own turn.
#[derive(Debug, Default)]
struct Dependants {
    ids: foldhash::HashSet<Id>,
    after: Id,
    are_known: bool,
}

pub(crate) fn scan(
    draft: &mut Draft,
    history: &History,
    scan: &mut Scan,
    progress: &mut Progress,
    access: &Access,
    caller: Option<&Identity>,
) -> Attempt<Response> {
    let Scan { task, template, states, after, newest_first, flow, unchanged_since } = scan;
    let within_flow = flow.map(|start| progress.flow.narrow(draft, start, template, access)).transpose()?;
    let template = within_flow.as_ref().unwrap_or(template);
    let is_first_slice = progress.last.is_none();
    let last = *progress.last.get_or_insert(Id(draft.counters.serial));
    let sweep = Sweep { template, access, states: *states, last, newest_first: *newest_first };
    if let Some(since) = unchanged_since {
        note_changes(history, since, (&sweep, *after), &mut progress.changed, &mut draft.budget)?;
    }
    match task {
        Task::List { limit, bodies, holder } => list(draft, &sweep, after, *limit, *bodies, holder.as_ref(), progress),
        Task::Count(by) => {
            if !(is_first_slice
                && progress.changed.is_empty()
                && count_from_totals(draft, &sweep, by.as_ref(), progress))
            {
                count_one_by_one(draft, &sweep, after, by.as_ref(), progress)?;
            }
            let groups = by.as_ref().map(|_| std::mem::take(&mut progress.groups).into_values().collect());
            Ok(Response::Count(Box::new(Count { count: progress.count, groups, unreachable: None })))
        }
        Task::Purge => change_each(draft, &sweep, after, progress, |draft, entry| {
            let was_live = draft.remove(EventKind::Deleted, entry.id).is_some();
            if !was_live || sweep.states == States::All {
                draft.remove_record(entry.id);
            }
            true
        }),
        Task::Retry => retry(draft, &sweep, after, progress),
        Task::Explain { reader } => explain(draft, &sweep, after, &mut progress.findings, caller, reader.as_deref()),
    }
}

fn list(
    draft: &mut Draft,
    sweep: &Sweep<'_>,
    after: &mut Id,
    limit: usize,
    bodies: bool,
    holder: Option<&Identity>,
    progress: &mut Progress,
) -> Attempt<Response> {
    let (mut has_more, history) = (false, draft.counters.history);
    draft.sweep(sweep, after, |entry, _| {
        // Anyone can use any name, so a name alone gives no right to a claim.
        let is_own = |claim: &Claim| sweep.access.has(Right::Admin) || claim.owner == sweep.access.digest();
        let is_held_by = |holder: &Identity| {
            holder.reaches(entry.status().holder.as_ref()) && entry.status().claim.as_ref().is_none_or(is_own)
        };
        if !holder.is_none_or(is_held_by) {
            return Ok(Continue(()));
        }
        has_more = progress.listed.len() == limit || progress.bytes > PAGE_BYTES;
        if has_more {
            return Ok(Break(()));
        }
        progress.bytes += entry.shown_len();
        let (has_claim, entry) = (holder.is_some() && entry.state() == State::Claimed, entry.clone());
        progress.listed.push(if has_claim { Response::Claimed(entry, history) } else { Response::Entry(entry) });
        Ok(Continue(()))
    })?;
    let (mut entries, mut bytes) = (std::mem::take(&mut progress.listed), 0);
    let fitting = entries.iter_mut().take_while(|_| bodies || holder.is_some()).position(|listed| {
        match listed {
            Response::Entry(entry) => add_inputs(draft, entry, sweep.access, Audience::Export),
            Response::Claimed(entry, _) => add_inputs(draft, entry, sweep.access, Audience::Worker),
            _ => {}
        }
        bytes += listed.shown_len();
        bytes > 2 * PAGE_BYTES
    });
    if let Some(last) = fitting.filter(|last| last + 1 < entries.len()) {
        entries.truncate(last + 1);
        has_more = true;
    }
    let next = entries.last().and_then(Response::entry).filter(|_| has_more).map(|last| last.id.to_string());
    Ok(Response::Page(Box::new(Page { entries, next, bodies, ..Page::default() })))
}

/// Says whether the running totals could answer.
fn count_from_totals(draft: &Draft, sweep: &Sweep<'_>, by: Option<&Grouping>, progress: &mut Progress) -> bool {
    let Sweep { template, access, .. } = sweep;
    let whole_types = template.pattern.is_wildcard() && template.narrowing.is_empty() && !access.bounds_entries();
    let stores = || [Some(draft.store()), draft.contents().records()].into_iter().flatten();
    let expiring = stores().any(|store| store.next_expiry().is_some_and(|(time, _)| time <= draft.now().time));
    if !whole_types || expiring || matches!(by, Some(Grouping::Field(_) | Grouping::Cause)) {
        return false;
    }
    for own in stores().flat_map(|store| store.types_within(&template.types, access)) {
        for state in State::ALL.into_iter().filter(|state| sweep.states.has(*state)) {
            progress.add(by, &own.name, state, own.entries.by_state[state as usize]);
        }
    }
    true
}

fn count_one_by_one(
    draft: &mut Draft,
    sweep: &Sweep<'_>,
    after: &mut Id,
    by: Option<&Grouping>,
    progress: &mut Progress,
) -> Attempt {
    let outcome = draft.sweep(sweep, after, |entry, budget| {
        progress.add(by, entry.type_name(), entry.state(), usize::from(!progress.changed.contains(&entry.id)));
        if let Some(Grouping::Field(path)) = by {
            budget.charge(entry.data().len() / 256);
            let value = path.find(Json::new(entry.data()));
            let group = progress.groups.entry(value.map(Json::digest)).or_insert_with(|| {
                progress.bytes += value.map_or(0, |value| value.text().len());
                (value.map(|value| value.text().into()), 0)
            });
            group.1 += 1;
        } else if let Some(Grouping::Cause) = by {
            let cause = cause(entry);
            let group = progress.groups.entry(Some(text_digest(cause)));
            group.or_insert_with(|| (Some(written(|out| write_string(cause, out)).into()), 0)).1 += 1;
        }
        Ok(Continue(()))
    });
    let most = draft.limits.batch;
    if progress.groups.len() > most || progress.bytes > draft.limits.request {
        let message = format!(
            "there are over {most} groups, or they are too large; narrow the pattern, or raise the server's --max-batch"
        );
        return Err(Error::limit(Exceeded::Size, message).into());
    }
    Ok(outcome?)
}

fn retry(draft: &mut Draft, sweep: &Sweep<'_>, after: &mut Id, progress: &mut Progress) -> Attempt<Response> {
    let Progress { dependants, changed, .. } = progress;
    if !dependants.are_known && draft.store().flows().is_some() {
        draft.sweep(sweep, &mut dependants.after, |entry, _| {
            let is_dependant = entry.run().failed_need.is_some() && !changed.contains(&entry.id);
            dependants.ids.extend(is_dependant.then_some(entry.id));
            Ok(Continue(()))
        })?;
    }
    dependants.are_known = true;
    let mut ids = std::mem::take(&mut dependants.ids);
    let outcome = change_each(draft, sweep, after, progress, |draft, entry| {
        let (id, is_revived) = (entry.id, revive(draft, entry));
        if is_revived {
            ids.remove(&id);
        }
        is_revived
    });
    progress.dependants.ids = ids;
    outcome?;
    let is_back = |id: &&Id| draft.store().get(**id).is_none_or(|entry| entry.state() != State::Dead);
    Ok(Response::count(progress.count + progress.dependants.ids.iter().filter(is_back).count()))
}

/// Each slice stands, so that a long job never holds much in its draft.
fn change_each(
    draft: &mut Draft,
    sweep: &Sweep<'_>,
    after: &mut Id,
    progress: &mut Progress,
    mut change: impl FnMut(&mut Draft, Entry) -> bool,
) -> Attempt<Response> {
    let mut entries = Vec::new();
    let outcome = draft.sweep(sweep, after, |entry, _| {
        let is_spared = entry.state() == State::Moving || progress.changed.contains(&entry.id);
        entries.extend((!is_spared).then(|| entry.clone()));
        Ok(Continue(()))
    });
    progress.count += entries.into_iter().map(|entry| usize::from(change(draft, entry))).sum::<usize>();
    draft.keep();
    outcome?;
    Ok(Response::count(progress.count))
}

impl Progress {
    fn add(&mut self, by: Option<&Grouping>, type_name: &str, state: State, entries: usize) {
        self.count += entries;
        // Neither name needs escapes.
        let word = match by {
            Some(Grouping::Type) if entries > 0 => type_name,
            Some(Grouping::State) if entries > 0 => state.name(),
            _ => return,
        };
        self.groups.entry(Some(text_digest(word))).or_insert_with(|| (Some(format!("\"{word}\"").into()), 0)).1 +=
            entries;
    }
}
