//! The configuration in force.

use std::sync::Arc;

use foldhash::HashMap;
use tupled_model::entry::Entry;
use tupled_model::error::invalid;
use tupled_model::json::{DEEPEST, Json};
use tupled_model::limits::Limits;
use tupled_model::template::Template;
use tupled_model::token::Id;
use tupled_model::type_name::{is_system, lineage};

use super::parsed::{Parsed, READER};
use super::rule::Rule;
use super::settings::Settings;
use crate::budget::Budget;
use crate::halt::{Attempt, Stalled};
use crate::shares::{Charge, Resource, Shares};
use crate::template_index::{Filing, TemplateIndex};

#[derive(Debug, Default)]
pub(crate) struct Config {
    pub settings: Settings,
    pub shares: Shares,
    types: HashMap<Box<str>, Template>,
    rules: HashMap<Id, (Arc<Rule>, Filing)>,
    rule_index: TemplateIndex<Id>,
    readers: HashMap<Id, Charge>,
}

impl Config {
    pub fn sharing(shares: Shares) -> Config {
        Config { shares, ..Config::default() }
    }

    /// Refuses malformed configuration, and data that breaks a declared type.
    #[inline]
    pub fn check(&self, entry: &Entry, limits: &Limits, budget: &mut Budget) -> Attempt {
        if is_system(entry.type_name()) {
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
    pub fn follow(&mut self, old: Option<&Entry>, new: Option<&Entry>) {
        if new.or(old).is_some_and(|entry| is_system(entry.type_name())) {
            old.into_iter().for_each(|old| self.forget(old));
            new.into_iter().for_each(|new| self.learn(new));
        }
    }

    fn forget(&mut self, old: &Entry) {
        match old.type_name().as_str() {
            "sys.space" => self.settings = Settings::default(),
            "sys.type" => _ = self.types.remove(old.key().unwrap_or_default()),
            READER => _ = self.readers.remove(&old.id),
            _ => {
                if let Some((rule, filing)) = self.rules.remove(&old.id) {
                    self.rule_index.remove(&rule.template, &filing, old.id);
                }
            }
        }
    }

    fn learn(&mut self, new: &Entry) {
        if new.type_name() == READER {
            let token = Json::new(new.data()).field("token").and_then(Json::string).unwrap_or_default();
            // A long pattern counts as several readers, which bounds the memory of a share.
            self.readers.insert(new.id, self.shares.charge(Resource::Reader, &token, 1 + new.data().len() / 1024));
            return;
        }
        // It passed under the limits of its day, which may since have been lowered.
        let lenient =
            Limits { entry: usize::MAX, pattern: usize::MAX, batch: usize::MAX, nesting: DEEPEST, ..Limits::default() };
        match Parsed::of(new, &lenient) {
            Ok(Parsed::Settings(settings)) => self.settings = settings,
            Ok(Parsed::Type(declared)) => _ = self.types.insert(declared.type_text().into(), declared),
            Ok(Parsed::Rule(rule)) => {
                let filing = self.rule_index.insert(&rule.template, new.id);
                self.rules.insert(new.id, (rule, filing));
            }
            Ok(Parsed::Other) | Err(_) => {}
        }
    }

    #[inline]
    pub fn has_rules(&self) -> bool {
        !self.rules.is_empty()
    }

    /// The rules that a write of this entry fires, in order of name.
    pub fn rules_for(&self, entry: &Entry, budget: &mut Budget) -> Result<Vec<Arc<Rule>>, Stalled> {
        let mut rules: Vec<Arc<Rule>> = Vec::new();
        for (rule, _) in self.rule_index.candidates(entry, budget).iter().filter_map(|id| self.rules.get(id)) {
            if rule.template.types.matches(entry.type_name()) && budget.matches(&rule.template, entry)? {
                rules.push(rule.clone());
            }
        }
        rules.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        rules.dedup_by(|a, b| a.name == b.name);
        Ok(rules)
    }
}
