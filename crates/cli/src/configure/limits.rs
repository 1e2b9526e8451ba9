//! `tupled limit`, and `pause` and `resume`, which add and remove limits of their own.

use clap::{ArgGroup, Args, Subcommand};
use tupled_model::error::{Code, Error};
use tupled_model::json::Json;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use super::keyed::Keyed;
use crate::connection::Connection;
use crate::failure::Outcome;
use crate::output::{self, Output};
use crate::values::{self, field, quoted};

/// How the name of a limit that `pause` made begins.
const PAUSE: &str = "pause:";

pub const EXAMPLES: &str = r#"Examples:
  tupled limit add tenants job --by data.customer --running 4 --fair
  tupled limit add mail job.email --rate 100/1m
  tupled limit add tenants job --by data.customer --running 4 --override '{"value":"acme","running":10}'
  tupled limit list
  tupled limit remove mail"#;

const PAUSE_EXAMPLES: &str = "Examples:
  tupled pause job.email
  tupled pause job customer=acme
  tupled resume job customer=acme
  tupled resume";

#[derive(Subcommand)]
pub enum Action {
    /// Add a limit, or replace the one of that name
    #[command(after_help = EXAMPLES)]
    Add(Limit),
    /// List the limits, and the pauses
    List,
    /// Remove a limit
    Remove { name: String },
}

#[derive(Args)]
#[command(group = ArgGroup::new("terms").required(true).multiple(true))]
pub struct Limit {
    name: String,
    /// The types whose taking and claiming it governs
    #[arg(value_name = "TYPE")]
    types: String,
    /// Only entries that match: JSON, name=value pairs or @file
    pattern: Vec<String>,
    /// Hold for each value of this apart: type or data.FIELD
    #[arg(long, value_name = "FIELD")]
    by: Option<String>,
    /// The most that may be held at once
    #[arg(long, value_name = "N", group = "terms")]
    running: Option<u64>,
    /// The most that may be handed out in a time, such as 100/1m
    #[arg(long, group = "terms")]
    rate: Option<String>,
    /// Let the values of --by take turns
    #[arg(long, group = "terms", requires = "by")]
    fair: bool,
    /// Hand out none
    #[arg(long, group = "terms")]
    paused: bool,
    /// One value's own terms, as {"value",…running, rate or paused}, or an array of them
    #[arg(long = "override", alias = "overrides", value_name = "JSON", group = "terms", requires = "by")]
    overrides: Vec<String>,
}

impl Action {
    pub async fn run(self, limits: &Keyed) -> Outcome {
        match self {
            Action::Add(limit) => limits.add(limit.name.clone(), limit.data()?).await,
            Action::List => {
                limits.list(&["type", "pattern", "by", "running", "rate", "fair", "paused", "overrides"]).await
            }
            Action::Remove { name } => limits.remove(name).await,
        }
    }
}

impl Limit {
    fn data(&self) -> Outcome<String> {
        let overrides = (!self.overrides.is_empty()).then(|| values::array("--override", &self.overrides));
        let given = [
            ("type", Some(quoted(&self.types))),
            ("pattern", Some(values::pattern("pattern", &self.pattern)?)),
            ("by", self.by.as_deref().map(quoted)),
            ("running", self.running.map(|most| most.to_string())),
            ("rate", self.rate.as_deref().map(quoted)),
            ("fair", self.fair.then(|| "true".into())),
            ("paused", self.paused.then(|| "true".into())),
            ("overrides", overrides.transpose()?),
        ];
        Ok(values::members(given.into_iter().filter_map(|(name, value)| Some((name, value?)))))
    }
}

/// Stop handing out matching entries; those that are claimed go on
#[derive(Args)]
#[command(after_help = PAUSE_EXAMPLES)]
pub struct Pause {
    /// The types to hold back
    #[arg(value_name = "TYPE")]
    types: String,
    /// Only entries that match: JSON, name=value pairs or @file
    pattern: Vec<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

impl Pause {
    pub async fn run(self) -> Outcome {
        let pattern = values::pattern("pattern", &self.pattern)?;
        let key = pause_key(&self.types, &pattern);
        let data = values::members([("type", quoted(&self.types)), ("pattern", pattern), ("paused", "true".into())]);
        let limits = Keyed::open("limit", &self.connection, self.output).await?;
        let write = limits.call(Op::Write).with(Param::Data, data.clone()).with(Param::Key, key);
        let reply = limits.link.ask(write).await?;
        let done = |_: Json<'_>| format!("paused {}\n", output::visible(&template(Json::new(&data))));
        output::print(&self.output.render(Json::new(&reply), done))
    }
}

/// The same for a pattern however its fields are ordered.
fn pause_key(types: &str, pattern: &str) -> String {
    match pattern {
        "{}" => format!("{PAUSE}{types}"),
        _ => format!("{PAUSE}{types}:{:016x}", Json::new(pattern).digest()),
    }
}

fn template(limit: Json<'_>) -> String {
    match field(limit, "pattern").as_str() {
        "" | "{}" => field(limit, "type"),
        pattern => format!("{} {pattern}", field(limit, "type")),
    }
}

/// Undo `pause`
#[derive(Args)]
#[command(after_help = PAUSE_EXAMPLES)]
pub struct Resume {
    /// The types, as `pause` was given them; every pause unless given
    #[arg(value_name = "TYPE")]
    types: Option<String>,
    /// The pattern that `pause` was given; every pause of those types unless given
    pattern: Vec<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

impl Resume {
    pub async fn run(self) -> Outcome {
        let pattern = values::pattern("pattern", &self.pattern)?;
        let limits = Keyed::open("limit", &self.connection, self.output).await?;
        let (mut resumed, mut left) = (Vec::new(), Vec::new());
        for (key, entry) in limits.all().await? {
            let data = field(Json::new(&entry), "data");
            let data = Json::new(&data);
            let is_meant = match &self.types {
                _ if !key.starts_with(PAUSE) => false,
                Some(types) if self.pattern.is_empty() => field(data, "type") == *types,
                Some(types) => key == pause_key(types, &pattern),
                None => true,
            };
            if is_meant {
                limits.link.ask(limits.call(Op::Purge).with(Param::Key, key)).await?;
                resumed.push(template(data));
            } else if field(data, "paused") == "true" {
                left.push(format!("{}, by the limit {key:?}", template(data)));
            }
        }
        left.iter().for_each(|pause| output::note(&format!("still paused: {pause}")));
        if resumed.is_empty() && self.types.is_some() {
            let message = "there is no such pause; give the type and pattern as `pause` was given them";
            return Err(Error::new(Code::NotFound, message).into());
        }
        let done = |_: Json<'_>| match resumed.as_slice() {
            [] => "there was no pause to undo\n".to_owned(),
            all => all.iter().map(|pause| format!("resumed {}\n", output::visible(pause))).collect(),
        };
        output::print(&self.output.render(Json::new(&values::members([("count", resumed.len().to_string())])), done))
    }
}
