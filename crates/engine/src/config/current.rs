//! The configuration in force.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use tupled_model::entry::Entry;
use tupled_model::error::{Error, Exceeded, invalid};
use tupled_model::event::EventKind;
use tupled_model::json::{DEEPEST, Json};
use tupled_model::limits::Limits;
use tupled_model::template::Template;
use tupled_model::token::Id;
use tupled_model::type_name::{is_system, lineage};

use super::defaults::Defaults;
use super::parsed::{LIMIT, Parsed, READER};
use super::rule::Rule;
use super::schedule::{Position, SCHEDULE, Schedule};
use super::settings::Settings;
use crate::budget::Budget;
use crate::halt::{Attempt, Stalled};
use crate::search::Store;
use crate::shares::{Charge, Resource, Shares};
use crate::template_index::{Filing, TemplateIndex};

/// In one space.
const MOST: [(&str, usize); 2] = [(LIMIT, 1000), (SCHEDULE, 100_000)];

#[derive(Debug, Default)]
pub(crate) struct Config {
    pub settings: Settings,
    pub shares: Shares,
    types: HashMap<Box<str>, Template>,
    rules: HashMap<Id, (Arc<Rule>, Filing)>,
    rule_index: TemplateIndex<Id>,
    /// How many of the rules have `on`.
    event_rules: usize,
    /// By type. Those of the space are under the empty name.
    defaults: HashMap<Box<str>, Defaults>,
    /// With when each is next due, by the wall clock.
    schedules: HashMap<Id, (Arc<Schedule>, Option<u64>)>,
    ticks: BTreeSet<(u64, Id)>,
    readers: HashMap<Id, Charge>,
}

impl Config {
    pub fn sharing(shares: Shares) -> Config {
        Config { shares, ..Config::default() }
    }

    /// Refuses malformed configuration, and data that breaks a declared type.
    #[inline]
    pub fn check(&self, entry: &Entry, store: &Store, limits: &Limits, budget: &mut Budget) -> Attempt {
        if is_system(entry.type_name()) {
            require_room(entry, store)?;
            let checked = Parsed::of(entry, limits).and_then(|parsed| parsed.require_usable(limits));
            return Ok(checked.map_err(|error| error.within(entry.type_name()))?);
        }
        if self.types.is_empty() {
            return Ok(());
        }
        for (name, declared) in lineage(entry.type_name()).filter_map(|name| self.types.get_key_value(name)) {
            if !budget.matches(declared, entry)? {
                let reasons = declared.pattern.reasons("data", entry.data()).join("; ");
                return Err(invalid!("the declared type {name} refuses this: {reasons}").into());
            }
        }
        Ok(())
    }

    /// Is shown every change to an entry as it is made or undone, so that a step is bound by the ones before it.
    #[inline]
    pub fn follow(&mut self, old: Option<&Entry>, new: Option<&Entry>, store: &mut Store) {
        let Some(either) = new.or(old).filter(|entry| is_system(entry.type_name())) else { return };
        let [old, new] = [old, new].map(|entry| entry.filter(|entry| !entry.state().is_record()));
        old.into_iter().for_each(|old| self.forget(old));
        // While a checkpoint is read, an entry that has gone may have displaced a live one with its key.
        let is_known_by_key = matches!(either.type_name().as_str(), "sys.space" | "sys.type" | LIMIT);
        let displaced = old.filter(|_| is_known_by_key).and_then(|old| store.by_key(old.type_name(), old.key()?));
        let parsed = new.or(displaced).and_then(|new| self.learn(new));
        if either.type_name() == LIMIT && old.or(new).is_some() {
            let limit = if let Some(Parsed::Limit(limit)) = parsed { Some(*limit) } else { None };
            store.set_limit(old.unwrap_or(either).key().unwrap_or_default(), limit);
        }
    }

    fn forget(&mut self, old: &Entry) {
        let key = old.key().unwrap_or_default();
        match old.type_name().as_str() {
            "sys.space" => (self.settings, _) = (Settings::default(), self.defaults.remove("")),
            "sys.type" => _ = (self.types.remove(key), self.defaults.remove(key)),
            SCHEDULE => {
                _ = self.schedules.remove(&old.id).and_then(|(_, due)| Some(self.ticks.remove(&(due?, old.id))))
            }
            READER => _ = self.readers.remove(&old.id),
            _ => {
                if let Some((rule, filing)) = self.rules.remove(&old.id) {
                    self.rule_index.remove(&rule.template, &filing, old.id);
                    self.event_rules -= usize::from(!rule.on.is_empty());
                }
            }
        }
    }

    /// Gives back what is not kept here.
    fn learn(&mut self, new: &Entry) -> Option<Parsed> {
        if new.type_name() == READER {
            let token = Json::new(new.data()).field("token").and_then(Json::string).unwrap_or_default();
            // A long pattern counts as several readers, which bounds the memory of a share.
            self.readers.insert(new.id, self.shares.charge(Resource::Reader, &token, 1 + new.data().len() / 1024));
            return None;
        }
        // It passed under the limits of its day, which may since have been lowered.
        let lenient =
            Limits { entry: usize::MAX, pattern: usize::MAX, batch: usize::MAX, nesting: DEEPEST, ..Limits::default() };
        match Parsed::of(new, &lenient).ok()? {
            Parsed::Settings(settings, defaults) => {
                self.settings = settings;
                self.defaults.extend(defaults.map(|defaults| ("".into(), defaults)));
            }
            Parsed::Type(declared, defaults) => {
                self.defaults.extend(defaults.map(|defaults| (declared.type_text().into(), defaults)));
                self.types.insert(declared.type_text().into(), *declared);
            }
            Parsed::Rule(rule) => {
                self.event_rules += usize::from(!rule.on.is_empty());
                let filing = self.rule_index.insert(&rule.template, new.id);
                self.rules.insert(new.id, (rule, filing));
            }
            Parsed::Schedule(schedule) => {
                let due = schedule.due(&Position::of(new));
                self.ticks.extend(due.map(|due| (due, new.id)));
                self.schedules.insert(new.id, (schedule, due));
            }
            other => return Some(other),
        }
        None
    }

    /// The nearest type's, and then the space's.
    #[inline]
    pub fn defaults_for(&self, type_name: &str) -> Option<Defaults> {
        if self.defaults.is_empty() {
            return None;
        }
        let mut all = lineage(type_name).chain([""]).filter_map(|name| self.defaults.get(name));
        all.next().map(|nearest| all.fold(nearest.clone(), Defaults::or))
    }

    pub fn schedule(&self, id: Id) -> Option<&Arc<Schedule>> {
        self.schedules.get(&id).map(|(schedule, _)| schedule)
    }

    pub fn schedule_ids(&self) -> impl Iterator<Item = Id> {
        self.schedules.keys().copied()
    }

    /// By the wall clock.
    #[inline]
    pub fn next_tick(&self) -> Option<(u64, Id)> {
        self.ticks.first().copied()
    }

    #[inline]
    pub fn has_event_rules(&self) -> bool {
        self.event_rules > 0
    }

    #[inline]
    pub fn has_rules(&self) -> bool {
        !self.rules.is_empty()
    }

    /// The rules that an event fires, or with none, those of a write. They are in order of name.
    pub fn rules_for(
        &self,
        entry: &Entry,
        event: Option<EventKind>,
        budget: &mut Budget,
    ) -> Result<Vec<Arc<Rule>>, Stalled> {
        let mut rules: Vec<Arc<Rule>> = Vec::new();
        for (rule, _) in self.rule_index.candidates(entry, budget).iter().filter_map(|id| self.rules.get(id)) {
            let is_due = event.map_or(rule.on.is_empty(), |event| rule.on.contains(&event));
            if is_due && rule.template.types.matches(entry.type_name()) && budget.matches(&rule.template, entry)? {
                rules.push(rule.clone());
            }
        }
        rules.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        rules.dedup_by(|a, b| a.name == b.name);
        Ok(rules)
    }
}

fn require_room(entry: &Entry, store: &Store) -> Result<(), Error> {
    let name = entry.type_name();
    let is_new = || entry.key().is_some_and(|key| store.by_key(name, key).is_none());
    match MOST.into_iter().find(|(kind, most)| name == kind && store.len_of(kind) >= *most && is_new()) {
        Some((_, most)) => {
            Err(Error::limit(Exceeded::Count, format!("a space may have {most} of {name}; remove some")))
        }
        None => Ok(()),
    }
}
