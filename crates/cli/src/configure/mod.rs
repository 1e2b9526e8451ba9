//! Friendly forms of the keyed `sys.*` entries that configure a space.

mod actions;
mod keyed;
mod limits;
mod previews;
mod schedules;
mod writes;

use clap::Subcommand;
use tupled_model::call::Call;
use tupled_model::json::Json;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

pub use self::keyed::Keyed;
pub use self::previews::Previews;
use crate::connection::{Connected, Connection};
use crate::failure::Outcome;
use crate::output::{self, Output, views};
use crate::values::{self, field, quoted};

const RULE_EXAMPLES: &str = r#"Examples:
  tupled rule add dim button.press --write '{"type":"light","data":{"room":"$.room"}}'
  tupled rule add rename acme.lamp room=lab --consume --write @light.json
  tupled rule add alarm job --on dead --write '{"type":"alert","data":{"why":"$entry.error"}}'
  tupled rule list
  tupled rule remove dim"#;

const RULE_EVENTS: [&str; 7] = ["written", "updated", "dead", "acked", "taken", "deleted", "expired"];

const TYPE_EXAMPLES: &str = r#"Examples:
  tupled type add job.resize '{"file":{"$type":"string"},"w":{"$type":"integer","$gt":0}}'
  tupled type add job --defaults record_ttl=1h --defaults max_attempts=3
  tupled type list
  tupled type remove job.resize"#;

const SETTINGS_EXAMPLES: &str =
    "The settings are default_ttl, max_attempts, max_entries, defaults, default_graph and mediation.

Examples:
  tupled settings
  tupled settings default_ttl=5m max_attempts=3
  tupled settings default_ttl=null";

const READER_EXAMPLES: &str = "Examples:
  tupled read chat --reader ada
  tupled reader list
  tupled reader remove ada";

#[derive(Subcommand)]
pub enum Command {
    /// Manage the rules that turn one write into others
    #[command(after_help = RULE_EXAMPLES)]
    Rule(Connected<Rule>),
    /// Manage the limits on how many entries are handed out, and in what turns
    #[command(after_help = limits::EXAMPLES)]
    Limit(Connected<limits::Action>),
    Pause(limits::Pause),
    Resume(limits::Resume),
    /// Manage the schedules that write entries at set times
    #[command(after_help = schedules::EXAMPLES)]
    Schedule(Connected<schedules::Action>),
    /// Manage the secret URLs that let a link, a button or a webhook write entries
    #[command(after_help = actions::EXAMPLES)]
    Action(Connected<actions::Action>),
    /// Manage the patterns that entries of a type must match
    #[command(after_help = TYPE_EXAMPLES)]
    Type(Connected<Type>),
    /// Manage the positions that `read --reader` keeps
    #[command(after_help = READER_EXAMPLES)]
    Reader(Connected<Reader>),
    /// Show or change the space's settings
    #[command(after_help = SETTINGS_EXAMPLES)]
    Settings {
        /// The settings to change, as name=value pairs, JSON or @file; null unsets one
        changes: Vec<String>,
        #[command(flatten)]
        output: Output,
        #[command(flatten)]
        connection: Connection,
    },
}

#[derive(Subcommand)]
pub enum Rule {
    /// Add a rule, or replace the one of that name
    #[command(after_help = RULE_EXAMPLES)]
    Add {
        /// Rules fire in order of name
        name: String,
        /// The types whose writes fire it
        #[arg(value_name = "TYPE")]
        types: String,
        /// Only writes that match: JSON, name=value pairs or @file
        pattern: Vec<String>,
        /// An entry to write, as {"type","data",…write options}, or an array of them. "$.a.b" stands for that
        /// part of the matching data
        #[arg(long, value_name = "JSON", required_unless_present = "consume")]
        write: Vec<String>,
        /// Never let the matching entry itself become visible
        #[arg(long)]
        consume: bool,
        /// The events that fire it, with commas; written unless given. "$entry.result" and the like stand for the
        /// entry's members
        #[arg(long, value_name = "EVENTS", value_delimiter = ',', value_parser = RULE_EVENTS, conflicts_with = "consume")]
        on: Vec<String>,
    },
    /// List the rules
    List,
    /// Remove a rule
    Remove { name: String },
}

#[derive(Subcommand)]
pub enum Type {
    /// Refuse new entries of a type and its subtypes unless they match a pattern, or give them defaults
    #[command(after_help = TYPE_EXAMPLES)]
    Add {
        #[arg(value_name = "TYPE")]
        name: String,
        /// JSON, name=value pairs, @file, or - for standard input
        #[arg(required_unless_present = "defaults")]
        pattern: Vec<String>,
        /// Options for the writes that do not give their own, as JSON or name=value: any of ttl, record_ttl,
        /// time_limit, backoff, max_attempts and priority
        #[arg(long, value_name = "JSON", alias = "default")]
        defaults: Vec<String>,
    },
    /// List the declared types
    List,
    /// Stop checking a type; its entries stay
    Remove {
        #[arg(value_name = "TYPE")]
        name: String,
    },
}

#[derive(Subcommand)]
pub enum Reader {
    /// List the readers, and the template that each is bound to
    List,
    /// Forget a reader, so that its name starts again at the oldest entry
    Remove { name: String },
}

impl Command {
    pub async fn run(self) -> Outcome {
        match self {
            Command::Rule(Connected { action, output, connection }) => {
                let rules = Keyed::open("rule", &connection, output).await?;
                match action {
                    Rule::Add { name, types, pattern, write, consume, on } => {
                        rules.add(name, rule(&types, &pattern, &write, consume, &on)?).await
                    }
                    Rule::List => rules.list(&["type", "pattern", "on", "consume", "write"]).await,
                    Rule::Remove { name } => rules.remove(name).await,
                }
            }
            Command::Limit(Connected { action, output, connection }) => {
                action.run(&Keyed::open("limit", &connection, output).await?).await
            }
            Command::Pause(pause) => pause.run().await,
            Command::Resume(resume) => resume.run().await,
            Command::Schedule(Connected { action, output, connection }) => {
                action.run(&Keyed::open("schedule", &connection, output).await?).await
            }
            Command::Action(command) => actions::run(command).await,
            Command::Type(Connected { action, output, connection }) => {
                let types = Keyed::open("type", &connection, output).await?;
                match action {
                    Type::Add { name, pattern, defaults } => types.add(name, declaration(&pattern, &defaults)?).await,
                    Type::List => types.list(&["pattern", "defaults"]).await,
                    Type::Remove { name } => types.remove(name).await,
                }
            }
            Command::Reader(Connected { action, output, connection }) => {
                let readers = Keyed::open("reader", &connection, output).await?;
                match action {
                    Reader::List => readers.list(&["type", "pattern"]).await,
                    Reader::Remove { name } => readers.remove(name).await,
                }
            }
            Command::Settings { changes, output, connection } => {
                let patch = values::json("settings", &changes)?;
                let settings = settings(&Keyed::open("space", &connection, output).await?, &patch).await?;
                output::print(&output.render(Json::new(&settings), views::pretty))
            }
        }
    }
}

fn rule(types: &str, pattern: &[String], writes: &[String], consume: bool, on: &[String]) -> Outcome<String> {
    let mut rule = vec![("type", quoted(types)), ("pattern", values::pattern("pattern", pattern)?)];
    rule.extend(consume.then(|| ("consume", "true".to_owned())));
    rule.extend((!on.is_empty()).then(|| ("on", serde_json::Value::from(on).to_string())));
    rule.push(("write", values::array("--write", writes)?));
    Ok(values::members(rule))
}

fn declaration(pattern: &[String], defaults: &[String]) -> Outcome<String> {
    let mut declaration = vec![("pattern", values::pattern("pattern", pattern)?)];
    if !defaults.is_empty() {
        declaration.push(("defaults", values::json("--defaults", defaults)?));
    }
    Ok(values::members(declaration))
}

/// Applies a merge patch, and gives the settings as they then are.
async fn settings(entries: &Keyed, patch: &str) -> Outcome<String> {
    const KEY: &str = "settings";
    let entry = if patch == "{}" {
        entries.find(KEY).await?
    } else {
        let create = entries.call(Op::Write).with(Param::Data, "{}").with(Param::Key, KEY);
        let kept = entries.link.ask(create.with(Param::OnConflict, "keep")).await?;
        let update = Call::new(Op::Update, "").with(Param::Id, field(Json::new(&kept), "id"));
        Some(entries.link.ask(update.with(Param::Patch, patch.to_owned())).await?)
    };
    Ok(entry.map_or_else(|| "{}".to_owned(), |entry| field(Json::new(&entry), "data")))
}
