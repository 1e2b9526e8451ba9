//! `tupled link`: joins spaces into a SuperSpace, and shows its health.

use std::path::Path;
use std::time::Duration;

use clap::{Args, Subcommand};
use serde_json::json;
use tupled_model::json::Json;

use crate::configure::Keyed;
use crate::connection::Connected;
use crate::endpoint::read_token;
use crate::failure::Outcome;
use crate::http::{Client, Request};
use crate::output;
use crate::output::table::Table;
use crate::values::{self, elements, field, quoted};

/// For every command but `leave`, which takes as long as the entries do.
const REPLY_TIME: Duration = Duration::from_secs(30);

pub const EXAMPLES: &str = r#"Examples:
  tupled link add office tupled://office:8875/main --share job,result --token-file office.token
  tupled link add hq tupleds://hq/main --forward '[{"type":"order"}]' --mirror '{"into":"shop","type":"product"}'
  tupled take job --scope all
  tupled link list
  tupled link leave --to office"#;

#[derive(Subcommand)]
pub enum Action {
    /// Add a link, or replace the one of that name
    ///
    /// A link that is replaced keeps its --share, and with the same URL its token and --link-ca-file, unless they are
    /// given again.
    ///
    /// Here --token-file holds the token that the link shows to the other side. Your own goes in TUPLED_TOKEN.
    #[command(after_help = EXAMPLES)]
    Add(Add),
    /// Remove a link; entries stay where they are
    Remove { name: String },
    /// Show the links, every known space, and their health
    List,
    /// Hand every entry to a neighbour, have the other neighbours link to it, and depart
    Leave {
        /// The neighbour, as `link list` names it
        #[arg(long, value_name = "NAME")]
        to: String,
    },
    /// Settle the entries on their way to a space that is gone for good
    #[command(group = clap::ArgGroup::new("fate").required(true))]
    Resolve {
        /// The space, by its name or id in `link list`
        name: String,
        /// Make them available here again; if they did arrive, they now exist twice
        #[arg(long, group = "fate")]
        reclaim: bool,
        /// Delete them; if they did not arrive, they are lost
        #[arg(long, group = "fate")]
        discard: bool,
    },
    /// Resume the links that a restore or an import has paused
    Confirm,
}

#[derive(Args)]
pub struct Add {
    name: String,
    /// The other space, as tupled://host:port/space; a cluster's hosts with commas, and tupleds:// for TLS
    #[arg(value_name = "URL")]
    other: String,
    /// The only types that may cross, with commas, or '*' for all [default: all, for a new link]
    #[arg(long, value_name = "TYPES", value_delimiter = ',')]
    share: Vec<String>,
    /// Move matching entries to the other side: {"type","pattern"}, or an array of them
    #[arg(long, value_name = "JSON")]
    forward: Vec<String>,
    /// Keep a read-only copy of the other side's matching entries: {"into":SPACE,"type","pattern"}
    #[arg(long, value_name = "JSON")]
    mirror: Option<String>,
    /// What becomes of a forwarded entry whose key is in use there [default: error, which makes it dead here]
    #[arg(long, alias = "on_conflict", value_parser = ["error", "replace"])]
    on_conflict: Option<String>,
    /// A PEM file on the server with the authority to trust for this link, in place of its TUPLED_CA
    #[arg(long, value_name = "FILE")]
    link_ca_file: Option<String>,
    /// Let entries move from a disk to a space that is kept in memory, which loses them when it stops
    #[arg(long, alias = "allow_memory")]
    allow_memory: bool,
}

impl Add {
    fn data(&self, token_file: Option<&Path>) -> Outcome<String> {
        let mut link = vec![("url", quoted(&self.other))];
        link.extend((!self.share.is_empty()).then(|| ("share", json!(self.share).to_string())));
        let forward = values::array("--forward", &self.forward)?;
        link.extend((forward != "[]").then_some(("forward", forward)));
        if self.mirror.is_some() {
            link.push(("mirror", values::json("--mirror", self.mirror.as_slice())?));
        }
        link.extend(self.on_conflict.as_ref().map(|choice| ("on_conflict", quoted(choice))));
        link.extend(self.link_ca_file.as_ref().map(|path| ("ca_file", quoted(path))));
        link.extend(self.allow_memory.then(|| ("allow_memory", "true".into())));
        link.extend(token_file.map(read_token).transpose()?.map(|token| ("token", quoted(&token))));
        Ok(values::members(link))
    }
}

impl Connected<Action> {
    pub async fn run(mut self) -> Outcome {
        let (command, body, view): (_, _, fn(Json<'_>) -> String) = match &self.action {
            Action::Add(add) => {
                let data = add.data(self.connection.endpoint.token_file.take().as_deref())?;
                Keyed::open("link", &self.connection, self.output).await?.add(add.name.clone(), data).await?;
                return self.warn_of_problem(&add.name).await;
            }
            Action::Remove { name } => {
                return Keyed::open("link", &self.connection, self.output).await?.remove(name.clone()).await;
            }
            Action::List => ("", None, list),
            Action::Leave { to } => ("/leave", Some(json!({"to": to})), left),
            Action::Resolve { name, reclaim, .. } => {
                let body = json!({"name": name, "entries": if *reclaim { "reclaim" } else { "discard" }});
                ("/resolve", Some(body), |reply| format!("settled {}\n", entries(reply, "count")))
            }
            Action::Confirm => ("/confirm", Some(json!({})), |_| "links are running\n".into()),
        };
        let reply = self.request(command, body).await?;
        output::print(&self.output.render(Json::new(&reply), view))
    }

    /// The link is saved whether or not the other side is there, so this never fails.
    async fn warn_of_problem(&self, name: &str) -> Outcome {
        let report = self.request("", None).await.unwrap_or_else(|_| "{}".into());
        let link = elements(Json::new(&report), "links").into_iter().find(|link| field(*link, "name") == name);
        if let Some(link) = link.filter(|link| link.field("problem").is_some()) {
            output::note(&format!("the link is {}: {}", field(link, "state"), field(link, "problem")));
        }
        Ok(())
    }

    async fn request(&self, command: &str, body: Option<serde_json::Value>) -> Outcome<String> {
        let path = format!("/v1/spaces/{}/links{command}", self.connection.space_name()?);
        let patience = if command == "/leave" { Duration::MAX } else { REPLY_TIME };
        let request = match body {
            Some(body) => Request::new("POST", path, patience).with_body(body),
            None => Request::new("GET", path, patience),
        };
        Client::new(&self.connection.endpoint)?.ask(&request, |_| true).await
    }
}

fn entries(reply: Json<'_>, name: &str) -> String {
    output::entries(reply.field(name).and_then(Json::integer).unwrap_or(0))
}

fn list(report: Json<'_>) -> String {
    let links = elements(report, "links");
    if links.is_empty() && elements(report, "spaces").len() < 2 {
        return "no links; add one with `tupled link add NAME URL`\n".into();
    }
    let moved = |link: Json<'_>, way| link.field(way).map(|way| field(way, "entries")).unwrap_or_default();
    let rows = links.iter().map(|link| {
        let [name, direction, state, url, delay] =
            ["name", "direction", "state", "url", "round_trip_ms"].map(|name| field(*link, name));
        vec![name, direction, state, url, delay, moved(*link, "sent"), moved(*link, "received")]
    });
    let mut text = Table::new(&["link", "dials", "state", "url", "ms", "sent", "received"]).uncut().render(rows);
    for link in links.iter().filter(|link| link.field("problem").is_some()) {
        text += &format!("{}\n", output::visible(&format!("{}: {}", field(*link, "name"), field(*link, "problem"))));
    }
    let columns = ["name", "state", "hops", "moving", "id"];
    let spaces = elements(report, "spaces").into_iter().map(|space| columns.map(|name| field(space, name)).into());
    text + "\n" + &Table::new(&["space", "state", "hops", "moving", "id"]).uncut().render(spaces)
}

fn left(reply: Json<'_>) -> String {
    let mut text = format!("handed over {} and left\n", entries(reply, "moved"));
    for (member, fate) in
        [("relinked", "is linked to that space now"), ("stranded", "could not be relinked; link it by hand")]
    {
        for name in elements(reply, member) {
            text += &format!("{} {fate}\n", output::visible(&values::plain(name)));
        }
    }
    text
}
