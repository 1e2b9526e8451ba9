//! The Redis commands that stock clients send of their own accord.

use std::net::SocketAddr;

use tupled_model::error::{Code, Error, clip, closest};
use tupled_model::operation::OPERATIONS;

use super::catalogue;
use super::parser::Command;
use super::reply::Replies;
use crate::login::Login;
use crate::shared::Shared;

/// Clients choose features by this. It is the first with `COMMAND DOCS` and `CLIENT SETINFO` both.
const REDIS_VERSION: &str = "7.2.0";
const LONGEST_NAME: usize = 256;

pub(super) struct Client {
    pub login: Login,
    pub peer: SocketAddr,
    pub id: u64,
    pub name: Option<Vec<u8>>,
}

enum Failure {
    Refused(Error),
    /// With the first word that Redis would use, since clients act on it.
    Redis(&'static str, String),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Refused(error)
    }
}

/// Answers anything but an operation from an admitted client. Returns whether the connection stays open.
pub(super) fn run(command: Command<'_>, client: &mut Client, shared: &Shared, out: &mut Replies) -> bool {
    let Some(name) = command.name() else { return true };
    let arguments: Vec<&[u8]> = command.arguments().collect();
    let done = match lowercase(name).as_str() {
        // An HTTP request that got this far may carry commands in its body, put there by a web page.
        "post" | "host:" => {
            tracing::warn!(peer = %client.peer, "closed a RESP connection that sent HTTP");
            return false;
        }
        "quit" => {
            out.status("OK");
            return false;
        }
        "auth" => auth(&arguments, client, out),
        "hello" => hello(&arguments, client, out),
        _ => match client.login.access() {
            Ok(_) => run_admitted(name, &arguments, client, shared, out),
            Err(refusal) => Err(refusal.into()),
        },
    };
    match done {
        Ok(()) => {}
        Err(Failure::Redis(code, message)) => _ = out.error(code, &message),
        Err(Failure::Refused(error)) => out.refuse(&error, &shared.metrics),
    }
    true
}

pub(super) fn changes_connection(command: Command<'_>) -> bool {
    let names_it = command.arguments().next().is_some_and(|word| word.eq_ignore_ascii_case(b"setname"));
    command.is("auth") || command.is("hello") || (command.is("client") && names_it)
}

fn run_admitted(
    name: &[u8],
    arguments: &[&[u8]],
    client: &mut Client,
    shared: &Shared,
    out: &mut Replies,
) -> Result<(), Failure> {
    let command = lowercase(name);
    let subcommand = arguments.first().map(|word| lowercase(word)).unwrap_or_default();
    match (command.as_str(), subcommand.as_str(), arguments) {
        ("ping", _, []) => out.status("PONG"),
        ("ping" | "echo", _, [text]) => out.bulk(text),
        ("select", "0", [_]) | ("client", "setinfo", [_, _, _]) => out.status("OK"),
        ("select", _, [_]) => return Err(mistake("DB index is out of range; each command names its space instead")),
        ("info", ..) => out.bulk(info(arguments, shared)),
        ("client", "id", [_]) => out.integer(client.id),
        ("client", "setname", [_, name]) => {
            set_name(client, name)?;
            out.status("OK")
        }
        ("client", "getname", [_]) => match &client.name {
            Some(name) => out.bulk(name),
            None => out.nil(),
        },
        ("config", "get", [_, names @ ..]) if !names.is_empty() => config(names, shared, out),
        ("command", _, []) => catalogue::info(&[], out),
        ("command", "info", [_, names @ ..]) => catalogue::info(names, out),
        ("command", "docs", [_, names @ ..]) => catalogue::docs(names, out),
        ("command", "count", [_]) => out.integer(OPERATIONS.len()),
        ("exec" | "discard", ..) => return Err(mistake(format!("{} without MULTI", command.to_ascii_uppercase()))),
        ("ping" | "echo" | "select", ..) => return Err(wrong_count(&command)),
        ("client" | "config" | "command", ..) => {
            return Err(mistake(format!("unknown command '{command} {subcommand}', or wrong number of arguments")));
        }
        _ => {
            let hint = match closest(&command, OPERATIONS.iter().map(|operation| operation.name)) {
                Some(meant) => format!("did you mean {}?", meant.to_ascii_uppercase()),
                None => "this is tupled, and COMMAND DOCS lists its commands".into(),
            };
            return Err(mistake(format!("unknown command '{}'; {hint}", quotable(name))));
        }
    };
    Ok(())
}

fn auth(arguments: &[&[u8]], client: &mut Client, out: &mut Replies) -> Result<(), Failure> {
    let ([token] | [_, token]) = arguments else { return Err(wrong_count("auth")) };
    present(client, token)?;
    out.status("OK");
    Ok(())
}

fn present(client: &mut Client, token: &[u8]) -> Result<(), Error> {
    client.login.present(token).inspect_err(|_| tracing::debug!(peer = %client.peer, "refused an unknown token"))
}

fn hello(arguments: &[&[u8]], client: &mut Client, out: &mut Replies) -> Result<(), Failure> {
    let (is_resp3, mut options) = match arguments {
        [] => (out.is_resp3, arguments),
        [b"2", options @ ..] => (false, options),
        [b"3", options @ ..] => (true, options),
        _ => return Err(Failure::Redis("NOPROTO", "unsupported protocol version; use 2 or 3".into())),
    };
    while let [option, values @ ..] = options {
        options = match (lowercase(option).as_str(), values) {
            ("auth", [_user, token, rest @ ..]) => present(client, token).map(|()| rest)?,
            ("setname", [name, rest @ ..]) => set_name(client, name).map(|()| rest)?,
            _ => return Err(mistake("syntax error; the command is HELLO [2|3 [AUTH user token] [SETNAME name]]")),
        };
    }
    client.login.access()?;
    out.is_resp3 = is_resp3;
    out.map(7).bulk("server").bulk("tupled").bulk("version").bulk(REDIS_VERSION);
    out.bulk("proto").integer(if is_resp3 { 3 } else { 2 }).bulk("id").integer(client.id);
    out.bulk("mode").bulk("standalone").bulk("role").bulk("master").bulk("modules").array(0);
    Ok(())
}

fn set_name(client: &mut Client, name: &[u8]) -> Result<(), Error> {
    if name.len() > LONGEST_NAME {
        return Err(Error::new(Code::Invalid, format!("a connection's name is at most {LONGEST_NAME} bytes")));
    }
    client.name = (!name.is_empty()).then(|| name.to_vec());
    Ok(())
}

fn info(wanted: &[&[u8]], shared: &Shared) -> String {
    let server = format!(
        "redis_version:{REDIS_VERSION}\r\nredis_mode:standalone\r\ntupled_version:{}\r\n\
         tcp_port:{}\r\nuptime_in_seconds:{}",
        env!("CARGO_PKG_VERSION"),
        shared.address.port(),
        shared.started.elapsed().as_secs(),
    );
    let (connections, limit) = (shared.metrics.connections.get(), shared.config.max_connections);
    let sections = [
        ("Server", server),
        ("Clients", format!("connected_clients:{connections}\r\nmaxclients:{limit}")),
        ("Persistence", "loading:0".into()),
        ("Replication", "role:master".into()),
        ("Cluster", "cluster_enabled:0".into()),
    ];
    let is_wanted = |title: &str| wanted.is_empty() || names_any(wanted, &[title, "all", "default", "everything"]);
    let shown = sections.iter().filter(|(title, _)| is_wanted(title));
    shown.map(|(title, lines)| format!("# {title}\r\n{lines}\r\n")).collect::<Vec<_>>().join("\r\n")
}

fn config<'a>(wanted: &[&[u8]], shared: &Shared, out: &'a mut Replies) -> &'a mut Replies {
    let is_stored = shared.extensions.iter().any(|extension| extension.keeps_data());
    let settings = [
        ("save", String::new()),
        ("appendonly", if is_stored { "yes" } else { "no" }.into()),
        ("databases", "1".into()),
        ("timeout", "0".into()),
        ("maxclients", shared.config.max_connections.to_string()),
        ("maxmemory-policy", "noeviction".into()),
        ("proto-max-bulk-len", shared.config.max_request.to_string()),
    ];
    let shown: Vec<_> = settings.iter().filter(|(name, _)| names_any(wanted, &[name, "*"])).collect();
    out.map(shown.len());
    shown.into_iter().fold(out, |out, (name, value)| out.bulk(name).bulk(value))
}

fn names_any(words: &[&[u8]], names: &[&str]) -> bool {
    words.iter().any(|word| names.iter().any(|name| name.as_bytes().eq_ignore_ascii_case(word)))
}

fn quotable(word: &[u8]) -> String {
    clip(&String::from_utf8_lossy(&word[..word.len().min(128)])).into()
}

fn lowercase(word: &[u8]) -> String {
    quotable(word).to_ascii_lowercase()
}

fn mistake(message: impl Into<String>) -> Failure {
    Failure::Redis("ERR", message.into())
}

fn wrong_count(command: &str) -> Failure {
    mistake(format!("wrong number of arguments for '{command}' command"))
}
