//! Friendly forms of the keyed `sys.*` entries that configure a space.

use clap::Subcommand;
use tupled_model::call::Call;
use tupled_model::error::{Code, Error};
use tupled_model::json::Json;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use crate::connection::{Connected, Connection, Link};
use crate::failure::{Failure, Outcome};
use crate::operations::list;
use crate::output::table::Table;
use crate::output::{self, Output, views};
use crate::values::{self, field, quoted};

const RULE_EXAMPLES: &str = r#"Examples:
  tupled rule add dim button.press --write '{"type":"light","data":{"room":"$.room"}}'
  tupled rule add rename acme.lamp room=lab --consume --write @light.json
  tupled rule list
  tupled rule remove dim"#;

const TYPE_EXAMPLES: &str = r#"Examples:
  tupled type add job.resize '{"file":{"$type":"string"},"w":{"$type":"integer","$gt":0}}'
  tupled type list
  tupled type remove job.resize"#;

const SETTINGS_EXAMPLES: &str = "The settings are default_ttl, max_attempts, max_entries, default_graph and mediation.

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
    },
    /// List the rules
    List,
    /// Remove a rule
    Remove { name: String },
}

#[derive(Subcommand)]
pub enum Type {
    /// Refuse new entries of a type and its subtypes unless they match a pattern
    #[command(after_help = TYPE_EXAMPLES)]
    Add {
        #[arg(value_name = "TYPE")]
        name: String,
        /// JSON, name=value pairs, @file, or - for standard input
        #[arg(required = true)]
        pattern: Vec<String>,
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
                    Rule::Add { name, types, pattern, write, consume } => {
                        rules.add(name, rule(&types, &pattern, &write, consume)?).await
                    }
                    Rule::List => rules.list(&["type", "pattern", "consume", "write"]).await,
                    Rule::Remove { name } => rules.remove(name).await,
                }
            }
            Command::Type(Connected { action, output, connection }) => {
                let types = Keyed::open("type", &connection, output).await?;
                match action {
                    Type::Add { name, pattern } => {
                        types.add(name, values::members([("pattern", values::pattern("pattern", &pattern)?)])).await
                    }
                    Type::List => types.list(&["pattern"]).await,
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

fn rule(types: &str, pattern: &[String], writes: &[String], consume: bool) -> Outcome<String> {
    let mut rule = vec![("type", quoted(types)), ("pattern", values::pattern("pattern", pattern)?)];
    rule.extend(consume.then(|| ("consume", "true".to_owned())));
    rule.push(("write", values::array("--write", writes)?));
    Ok(values::members(rule))
}

/// Applies a merge patch, and gives the settings as they then are.
async fn settings(entries: &Keyed, patch: &str) -> Outcome<String> {
    const KEY: &str = "settings";
    let entry = if patch == "{}" {
        let page = entries.link.ask(entries.call(Op::List).with(Param::Key, KEY)).await?;
        values::elements(Json::new(&page), "entries").first().map(|entry| entry.text().to_owned())
    } else {
        let create = entries.call(Op::Write).with(Param::Data, "{}").with(Param::Key, KEY);
        let kept = entries.link.ask(create.with(Param::OnConflict, "keep")).await?;
        let update = Call::new(Op::Update, "").with(Param::Id, field(Json::new(&kept), "id"));
        Some(entries.link.ask(update.with(Param::Patch, patch.to_owned())).await?)
    };
    Ok(entry.map_or_else(|| "{}".to_owned(), |entry| field(Json::new(&entry), "data")))
}

/// The entries of the type `sys.NOUN`, by key.
pub struct Keyed {
    noun: &'static str,
    link: Link,
    output: Output,
}

impl Keyed {
    pub async fn open(noun: &'static str, connection: &Connection, output: Output) -> Outcome<Keyed> {
        connection.check_space_is_not_blank()?;
        Ok(Keyed { noun, link: connection.open().await?, output })
    }

    fn call(&self, op: Op) -> Call<'static> {
        Call::new(op, "").with(Param::Type, format!("sys.{}", self.noun))
    }

    pub async fn add(&self, key: String, data: String) -> Outcome {
        let done = format!("saved the {} {}\n", self.noun, output::visible(&key));
        let reply = self.link.ask(self.call(Op::Write).with(Param::Data, data).with(Param::Key, key)).await?;
        output::print(&self.output.render(Json::new(&reply), |_| done))
    }

    /// `columns` are the members of the data that a terminal shows.
    pub async fn list(&self, columns: &[&str]) -> Outcome {
        let mut entries = Vec::new();
        let pages = list::pages(&self.link, self.call(Op::List), |page| {
            entries.extend(page.iter().map(|entry| (field(*entry, "key"), entry.text().to_owned())));
            Ok(())
        });
        pages.await?;
        entries.sort();
        if !self.output.for_people() {
            return output::print(&output::json_lines(entries.iter().map(|(_, entry)| Json::new(entry))));
        }
        let rows = entries.into_iter().map(|(key, entry)| {
            let data = field(Json::new(&entry), "data");
            std::iter::once(key).chain(columns.iter().map(|name| field(Json::new(&data), name))).collect()
        });
        let table = Table::new(&[&[self.noun], columns].concat()).render(rows);
        output::print(&views::or_else(table, &format!("no {}s", self.noun)))
    }

    pub async fn remove(&self, key: String) -> Outcome {
        let noun = self.noun;
        let reply = self.link.ask(self.call(Op::Purge).with(Param::Key, key.clone())).await?;
        if field(Json::new(&reply), "count") == "0" {
            let message = format!("there is no {noun} {key:?}; `tupled {noun} list` shows the ones there are");
            return Err(Failure::from(Error::new(Code::NotFound, message)));
        }
        let done = |_: Json<'_>| format!("removed the {noun} {}\n", output::visible(&key));
        output::print(&self.output.render(Json::new(r#"{"ok":true}"#), done))
    }
}
