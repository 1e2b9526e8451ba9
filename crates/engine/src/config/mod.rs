//! A space's configuration, which is its `sys.*` entries: their checks, and their parsed form.

mod rule;

use std::sync::Arc;

use arcstr::ArcStr;
use foldhash::HashMap;
use serde::Deserialize;

pub(crate) use self::rule::Rule;
use crate::access::Access;
use crate::entry::Entry;
use crate::error::{Error, clip, invalid};
use crate::json::{DEEPEST, Json};
use crate::limits::Limits;
use crate::pattern::Pattern;
use crate::shares::{Charge, Resource, Shares};
use crate::time::Span;
use crate::token::Id;
use crate::type_name::{check_type_name, is_system, lineage};
use crate::watch::{Filing, Watch};

pub(crate) const READER: &str = "sys.reader";

/// What `sys.space` says.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    #[serde(deserialize_with = "span")]
    pub default_ttl: Option<Span>,
    pub max_attempts: Option<u32>,
    /// 0 is no limit.
    pub max_entries: Option<usize>,
    pub default_graph: DefaultGraph,
    pub mediation: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DefaultGraph {
    #[default]
    Union,
    Own,
}

fn span<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Span>, D::Error> {
    let text = Option::<String>::deserialize(from)?;
    text.map(|text| text.parse().map_err(|error: Error| serde::de::Error::custom(error.message))).transpose()
}

/// A reader's template and position, as its `sys.reader` entry holds them.
#[derive(Debug, Default, Deserialize, serde::Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ReaderRecord {
    #[serde(rename = "type")]
    pub types: String,
    pub pattern: Box<serde_json::value::RawValue>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<Box<serde_json::value::RawValue>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub graph: Option<String>,
    /// The name of the token that it belongs to. With none, the first token to use it gets it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub token: String,
    /// The last turn that it has had.
    #[serde(default)]
    pub position: Option<String>,
    /// Earlier turns whose reads were cancelled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub owed: Vec<String>,
}

enum Parsed {
    Settings(Settings),
    Type(Pattern),
    Rule(Arc<Rule>),
    /// It is read where it is used.
    Other,
}

impl Parsed {
    /// For what is being written. What is already stored is kept, whatever this would say of it.
    fn require_usable(&self, limits: &Limits) -> Result<(), Error> {
        match self {
            Parsed::Settings(Settings { default_ttl: Some(Span::ZERO), .. }) => {
                Err(invalid!("default_ttl: 0 would remove each entry as it is written; for no default, use forever"))
            }
            Parsed::Rule(rule) => rule.rehearse(limits),
            _ => Ok(()),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Config {
    pub settings: Settings,
    types: HashMap<ArcStr, Pattern>,
    rules: HashMap<Id, (Arc<Rule>, Filing)>,
    watch: Watch<Id>,
    readers: HashMap<Id, Charge>,
    pub shares: Shares,
}

impl Config {
    /// Refuses malformed configuration, and data that breaks a declared type.
    #[inline]
    pub fn check(&self, entry: &Entry, limits: &Limits) -> Result<(), Error> {
        if is_system(&entry.type_name) {
            let checked = parse(entry, limits).and_then(|parsed| parsed.require_usable(limits));
            return checked.map_err(|error| error.within(&entry.type_name));
        }
        if self.types.is_empty() {
            return Ok(());
        }
        let mut declared = lineage(&entry.type_name).filter_map(|name| self.types.get_key_value(name));
        match declared.find(|(_, pattern)| !pattern.matches(&entry.data)) {
            Some((name, pattern)) => Err(invalid!(
                "the declared type {name} refuses this: {}",
                pattern.reasons("data", &entry.data).join("; ")
            )),
            None => Ok(()),
        }
    }

    /// Is shown every change to an entry as it is made or undone, so that a step is bound by the ones before it.
    #[inline]
    pub fn follow(&mut self, old: Option<&Entry>, new: Option<&Entry>) {
        if new.or(old).is_some_and(|entry| is_system(&entry.type_name)) {
            self.change(old, new);
        }
    }

    fn change(&mut self, old: Option<&Entry>, new: Option<&Entry>) {
        if let Some(old) = old {
            match old.type_name.as_str() {
                "sys.space" => self.settings = Settings::default(),
                READER => _ = self.readers.remove(&old.id),
                "sys.type" => old.labels().key.iter().for_each(|name| _ = self.types.remove(name)),
                _ => self
                    .rules
                    .remove(&old.id)
                    .iter()
                    .for_each(|(rule, filing)| self.watch.remove(&rule.template, filing, old.id)),
            }
        }
        // It passed under the limits of its day, which may since have been lowered.
        let lenient =
            Limits { entry: usize::MAX, pattern: usize::MAX, batch: usize::MAX, nesting: DEEPEST, ..Limits::default() };
        let Some(new) = new else { return };
        if new.type_name == READER {
            let token = Json::new(&new.data).field("token").and_then(Json::string).unwrap_or_default();
            // A long pattern counts as several readers, which bounds the memory of a share.
            let charge = self.shares.charge(Resource::Reader, &token, 1 + new.data.len() / 1024);
            self.readers.insert(new.id, charge);
            return;
        }
        match parse(new, &lenient) {
            Ok(Parsed::Settings(settings)) => self.settings = settings,
            Ok(Parsed::Type(pattern)) => self.types.extend(new.labels().key.clone().map(|name| (name, pattern))),
            Ok(Parsed::Rule(rule)) => {
                let filing = self.watch.insert(&rule.template, new.id);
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
    pub fn rules_for(&self, entry: &Entry) -> Vec<Arc<Rule>> {
        let mut rules: Vec<Arc<Rule>> = Vec::new();
        if !is_system(&entry.type_name) {
            self.watch.candidates(entry, |id| {
                rules.extend(
                    self.rules.get(&id).map(|(rule, _)| rule).filter(|rule| rule.template.matches(entry)).cloned(),
                );
            });
        }
        rules.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        rules.dedup_by(|a, b| a.name == b.name);
        rules
    }
}

/// Configuration acts with an admin's authority, so it must reach no further than its writer's token does.
#[inline]
pub(crate) fn require_authority(entry: &Entry, access: &Access) -> Result<(), Error> {
    match entry.type_name.as_str() {
        "sys.type" => access.require_type(entry.labels().key.as_deref().unwrap_or_default())?,
        "sys.space" | "sys.rule" | "sys.link" | "sys.mapping" => access.require_whole_space()?,
        _ => {}
    }
    if access.spaces.is_empty() || entry.type_name != "sys.link" {
        return Ok(());
    }
    let mirror = Json::new(&entry.data).field("mirror").filter(|mirror| mirror.text() != "null");
    mirror.map_or(Ok(()), |mirror| {
        access.require_space(clip(&mirror.field("into").and_then(Json::string).unwrap_or_default()))
    })
}

fn parse(entry: &Entry, limits: &Limits) -> Result<Parsed, Error> {
    const TYPES: [&str; 6] = ["sys.space", "sys.type", "sys.rule", "sys.link", "sys.mapping", READER];
    if !TYPES.contains(&entry.type_name.as_str()) {
        return Err(invalid!("types under sys are configuration, and they are {}", TYPES.join(", ")));
    }
    let key =
        entry.labels().key.as_ref().ok_or_else(|| invalid!("it needs a key: settings for sys.space, else its name"))?;
    let data = Json::new(&entry.data);
    if !data.is_object() {
        return Err(invalid!("its data must be an object"));
    }
    let needs_text = |name| {
        data.field(name)
            .filter(|text| text.is_string())
            .map(|_| Parsed::Other)
            .ok_or_else(|| invalid!("it needs {name:?}, a string"))
    };
    match entry.type_name.as_str() {
        "sys.space" if key != "settings" => Err(invalid!("its key must be settings, not {:?}", clip(key))),
        "sys.space" => parse_members(data).map(Parsed::Settings),
        "sys.type" if is_system(key) => Err(invalid!("types under sys cannot be declared")),
        "sys.type" => {
            check_type_name(key).map_err(|error| error.within("key"))?;
            only_members(data, &["pattern"])?;
            let pattern = data
                .field("pattern")
                .ok_or_else(|| invalid!("it needs \"pattern\", which entries of the type must match"))?;
            Pattern::parse(pattern.text(), limits).map(Parsed::Type).map_err(|error| error.within("pattern"))
        }
        "sys.rule" => Rule::parse(key, data, limits).map(Arc::new).map(Parsed::Rule),
        "sys.link" if data.field("token").is_some() => {
            Err(invalid!("a token is kept apart from the entry, so give it in a write of its own"))
        }
        "sys.link" => needs_text("url"),
        "sys.mapping" => needs_text("construct"),
        _ => serde_json::from_str::<ReaderRecord>(data.text())
            .map(|_| Parsed::Other)
            .map_err(|fault| invalid!("{fault}")),
    }
}

/// Tries each member alone first, because serde's faults do not say which one is wrong.
fn parse_members<T: serde::de::DeserializeOwned>(data: Json<'_>) -> Result<T, Error> {
    let parse = |text: &str| {
        serde_json::from_str(text)
            .map_err(|fault| invalid!("{:.300}", fault.to_string().split(" at line ").next().unwrap_or_default()))
    };
    for (name, value) in data.members() {
        parse(&format!("{{{}:{}}}", name.text(), value.text())).map_err(|error| error.within(clip(name.text())))?;
    }
    parse(data.text())
}

fn only_members(data: Json<'_>, known: &[&str]) -> Result<(), Error> {
    match data.members().find(|(name, _)| name.string().is_none_or(|name| !known.contains(&&*name))) {
        Some((name, _)) => Err(invalid!("it has no member {}; it takes {}", clip(name.text()), known.join(", "))),
        None => Ok(()),
    }
}
