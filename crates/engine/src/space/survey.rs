//! `list`, `count`, `purge` and `retry`, which cover every match a slice at a time.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use super::{Attempt, CallerId, PAGE_BYTES, Space};
use crate::access::Access;
use crate::entry::{Entry, State};
use crate::error::{Error, Exceeded};
use crate::history::EventKind;
use crate::identity::Identity;
use crate::json::{Json, Object, text_digest};
use crate::request::{Action, Grouping, Groups, Survey, Task};
use crate::store::Sweep;
use crate::token::Id;

impl Space {
    /// The callers whose `purge` or `retry` has changed some entries, and has yet to finish.
    pub fn partly_served(&self) -> impl Iterator<Item = CallerId> {
        self.waiters.iter().filter_map(|waiter| match &waiter.request.action {
            Action::Survey(survey) if survey.count > 0 && waiter.request.alters_entries() => Some(waiter.caller),
            _ => None,
        })
    }

    pub(super) fn survey(
        &mut self,
        survey: &mut Survey,
        access: &Arc<Access>,
        caller: Option<&Identity>,
        out: &mut Vec<u8>,
    ) -> Attempt {
        let Survey { task, template, state, after, last, count } = survey;
        let first_slice = last.is_none();
        let sweep = Sweep { template, access, state: *state, last: *last.get_or_insert(Id(self.serial)) };
        match task {
            Task::List { limit, page, newest } => {
                let (now, mut more) = (self.now, false);
                self.store.sweep(&sweep, after, |entry| {
                    more = *count == *limit || page.len() > PAGE_BYTES;
                    if more {
                        return Break(());
                    }
                    page.extend((*count > 0).then_some(b','));
                    entry.show(now, page);
                    (*count, *newest) = (*count + 1, entry.id);
                    Continue(())
                })?;
                let mut result = Object::new(out);
                result.array("entries", [page], |page, out| out.append(page));
                if more {
                    result.word("next", newest.spelled())
                } else {
                    result.raw("next", "null")
                };
            }
            Task::Count(grouped) => {
                if !(first_slice && self.count_from_totals(&sweep, grouped, count)) {
                    self.count_one_by_one(&sweep, after, grouped, count)?;
                }
                show_count(*count, grouped.as_ref().map(|(_, groups)| groups), out);
            }
            Task::Purge => {
                self.change_each(&sweep, after, count, |space, entry| _ = space.remove(EventKind::Deleted, entry.id))?;
                show_count(*count, None, out);
            }
            Task::Retry => {
                self.change_each(&sweep, after, count, Space::revive)?;
                show_count(*count, None, out);
            }
            Task::Explain(findings) => self.explain(&sweep, after, findings, caller, out)?,
        }
        Ok(())
    }

    /// Says whether the running totals could answer.
    fn count_from_totals(
        &self,
        sweep: &Sweep<'_>,
        grouped: &mut Option<(Grouping, Groups)>,
        count: &mut usize,
    ) -> bool {
        let whole_types = sweep.template.pattern.is_wildcard()
            && sweep.template.narrowing.is_empty()
            && sweep.access.graphs.is_empty();
        let expiring = self.store.next_expiry().is_some_and(|(time, _)| time <= self.now.time);
        if !whole_types || expiring || matches!(grouped, Some((Grouping::Field(_), _))) {
            return false;
        }
        for shelf in self.store.shelves_of(&sweep.template.types, sweep.access) {
            for state in State::ALL.into_iter().filter(|state| sweep.state.is_none_or(|only| only == *state)) {
                let entries = shelf.by_state[state as usize];
                *count += entries;
                match grouped {
                    Some((Grouping::Type, groups)) if entries > 0 => add_word(groups, &shelf.name, entries),
                    Some((Grouping::State, groups)) if entries > 0 => add_word(groups, state.name(), entries),
                    _ => {}
                }
            }
        }
        true
    }

    fn count_one_by_one(
        &mut self,
        sweep: &Sweep<'_>,
        after: &mut Id,
        grouped: &mut Option<(Grouping, Groups)>,
        count: &mut usize,
    ) -> Attempt {
        let (most, mut bytes) = (self.limits.batch, 0);
        let outcome = self.store.sweep(sweep, after, |entry| {
            *count += 1;
            match grouped {
                Some((Grouping::Type, groups)) => add_word(groups, &entry.type_name, 1),
                Some((Grouping::State, groups)) => add_word(groups, entry.state().name(), 1),
                Some((Grouping::Field(path), groups)) => {
                    let value = path.find(Json::new(&entry.data));
                    bytes = bytes.max(value.map_or(0, |value| value.text().len()));
                    groups
                        .entry(value.map(Json::digest))
                        .or_insert_with(|| (value.map(|value| value.text().into()), 0))
                        .1 += 1;
                }
                None => {}
            }
            Continue(())
        });
        let groups = grouped.as_ref().map_or(0, |(_, groups)| groups.len());
        if groups > most || groups.saturating_mul(bytes) > self.limits.request {
            let message = format!(
                "there are over {most} groups, or they are too large; narrow the pattern, or raise the server's --max-batch"
            );
            return Err(Error::limit(Exceeded::Size, message).into());
        }
        Ok(outcome?)
    }

    /// Commits each slice, so that a long job never holds much in its draft.
    fn change_each(
        &mut self,
        sweep: &Sweep<'_>,
        after: &mut Id,
        count: &mut usize,
        change: impl Fn(&mut Space, Entry),
    ) -> Attempt {
        let mut entries = Vec::new();
        let outcome = self.store.sweep(sweep, after, |entry| {
            entries.extend((entry.state() != State::Moving).then(|| entry.clone()));
            Continue(())
        });
        *count += entries.len();
        entries.into_iter().for_each(|entry| change(self, entry));
        self.commit();
        Ok(outcome?)
    }
}

/// For a type or state, whose name needs no escapes.
fn add_word(groups: &mut Groups, word: &str, entries: usize) {
    groups.entry(Some(text_digest(word))).or_insert_with(|| (Some(format!("\"{word}\"").into()), 0)).1 += entries;
}

fn show_count(count: usize, groups: Option<&Groups>, out: &mut Vec<u8>) {
    let mut result = Object::new(out);
    result.integer("count", count);
    let Some(groups) = groups else { return };
    let mut groups: Vec<_> = groups.values().collect();
    groups.sort_unstable_by_key(|(value, count)| (std::cmp::Reverse(*count), value));
    result.array("groups", groups, |(value, count), out| {
        let mut group = Object::new(out);
        if let Some(value) = value {
            group.raw("value", value);
        }
        group.integer("count", *count);
    });
}
