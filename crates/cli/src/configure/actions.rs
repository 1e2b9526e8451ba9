//! `tupled action`.

use std::time::Duration;

use clap::{Args, Subcommand};
use tupled_model::json::Json;

use super::keyed::Keyed;
use super::writes;
use crate::connection::{Connected, Connection};
use crate::failure::Outcome;
use crate::http::{Client, Request};
use crate::output;
use crate::values::{self, field, quoted};

const REPLY_TIME: Duration = Duration::from_secs(30);

pub const EXAMPLES: &str = r#"Examples:
  url=$(tupled action add bell bell.ring door=front --label 'Ring the bell')
  curl -X POST "$url"
  tupled action add say --write '{"type":"display.show","data":{"text":"$.text"},"ttl":"1m"}'
  tupled action list
  tupled action remove bell"#;

#[derive(Subcommand)]
pub enum Action {
    /// Add an action, or replace the one of that name, and print its URL. The URL cannot be shown again
    #[command(after_help = EXAMPLES)]
    Add(Box<Settings>),
    /// List the actions
    List,
    /// Remove an action, so that its URL stops working
    Remove { name: String },
}

#[derive(Args)]
pub struct Settings {
    name: String,
    /// The type of the entry to write at each call
    #[arg(value_name = "TYPE", required_unless_present = "write")]
    type_name: Option<String>,
    /// Its data: JSON, name=value pairs or @file. "$.room" stands for the caller's field of that name
    data: Vec<String>,
    /// An entry to write, as {"type","data",…write options}, or an array of them
    #[arg(long, value_name = "JSON")]
    write: Vec<String>,
    /// Fire on GET too, for a device that can only fetch a URL. A chat's preview of the link then fires it as well
    #[arg(long)]
    get: bool,
    /// The most calls in any period; 60/1m unless given
    #[arg(long, value_name = "COUNT/DURATION")]
    rate: Option<String>,
    /// The words on the button of its page; its name unless given
    #[arg(long, value_name = "TEXT")]
    label: Option<String>,
    /// Change an action that exists, and leave its URL working
    #[arg(long)]
    keep_url: bool,
}

pub async fn run(Connected { action, output, connection }: Connected<Action>) -> Outcome {
    let actions = Keyed::open("action", &connection, output).await?;
    match action {
        Action::Add(settings) if settings.keep_url => change(&actions, &settings).await,
        Action::Add(settings) => add(&connection, &settings).await,
        Action::List => actions.list(&["label", "get", "rate", "write"]).await,
        Action::Remove { name } => actions.remove(name).await,
    }
}

impl Settings {
    /// With one more member.
    fn to_json(&self, name: &'static str, text: &str) -> Outcome<String> {
        let mut members = vec![("write", writes::list(self.type_name.as_deref(), &self.data, &self.write)?)];
        members.extend(self.get.then(|| ("get", "true".to_owned())));
        let texts = [("rate", self.rate.as_deref()), ("label", self.label.as_deref()), (name, Some(text))];
        members.extend(texts.into_iter().filter_map(|(name, text)| Some((name, quoted(text?)))));
        Ok(values::members(members))
    }
}

async fn add(connection: &Connection, settings: &Settings) -> Outcome {
    let path = format!("/v1/spaces/{}/actions", connection.space_name()?);
    let request = Request::new("POST", path, REPLY_TIME).with_body(settings.to_json("name", &settings.name)?);
    let reply = Client::new(&connection.endpoint)?.ask(&request, |_| true).await?;
    output::print(&format!("{}\n", output::visible(&field(Json::new(&reply), "url"))))?;
    output::hint("anyone who has this URL can fire the action; keep it, since it cannot be shown again");
    Ok(())
}

async fn change(actions: &Keyed, settings: &Settings) -> Outcome {
    let old = actions.find(&settings.name).await?.ok_or_else(|| actions.missing(&settings.name))?;
    let hash = field(Json::new(&field(Json::new(&old), "data")), "hash");
    actions.add(settings.name.clone(), settings.to_json("hash", &hash)?).await
}
