//! The server's side of an import: it starts the process, makes its calls, and passes on its news.

use std::convert::Infallible;
use std::process::Stdio;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, RawQuery, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Extension, Router};
use serde_json::json;
use tempfile::NamedTempFile;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::{Semaphore, mpsc};
use tupled_hub::Service;
use tupled_model::access::{Access, Right};
use tupled_model::call::{Call, check_space_name};
use tupled_model::error::{Code, Error, Exceeded, clip, invalid};
use tupled_model::operation::Op;
use tupled_model::parameter::Param;
use tupled_server::{Login, Refusal, form_pairs};

use super::message::{Answer, COMMAND, Question, broken, error_line};

const MOST_AT_ONCE: usize = 4;

/// The options of `tupled import` that a caller may give. None of them can name a file of the server's.
const OPTIONS: [&str; 15] = [
    "format",
    "type",
    "key_field",
    "graph",
    "text",
    "decimal",
    "header_line",
    "on_conflict",
    "ttl",
    "delay",
    "priority",
    "lane",
    "max_attempts",
    "record_ttl",
    "time_limit",
];

#[derive(Clone)]
pub struct Uploads {
    service: Arc<dyn Service>,
    places: Arc<Semaphore>,
}

impl Uploads {
    pub fn new(service: Arc<dyn Service>) -> Uploads {
        Uploads { service, places: Arc::new(Semaphore::new(MOST_AT_ONCE)) }
    }

    /// Ends when the process does.
    async fn attend(
        &self,
        process: &mut Child,
        space: &str,
        access: &Arc<Access>,
        news: &mpsc::Sender<String>,
    ) -> Result<(), Error> {
        let (Some(mut answers), Some(said), Some(notes)) =
            (process.stdin.take(), process.stdout.take(), process.stderr.take())
        else {
            return Err(broken("it has no pipes"));
        };
        let answer_questions = async {
            let mut lines = BufReader::new(said).lines();
            while let Some(line) = lines.next_line().await.map_err(broken)? {
                let call = match serde_json::from_str(&line) {
                    Ok(Question::Atomic(steps)) => Call::new(Op::Atomic, space.to_owned()).with(Param::Steps, steps),
                    Ok(Question::Count(types)) => Call::new(Op::Count, space.to_owned()).with(Param::Type, types),
                    Err(_) => {
                        news.send(line).await.map_err(broken)?;
                        continue;
                    }
                };
                let answer: Answer = match self.service.call(call, access.clone()).await {
                    Ok(result) => Ok(result.map(|result| String::from_utf8_lossy(&result).into_owned())),
                    Err(error) => Err((error.code.name().into(), error.message)),
                };
                answers.write_all(format!("{}\n", json!(answer)).as_bytes()).await.map_err(broken)?;
            }
            Ok::<(), Error>(())
        };
        let pass_on_notes = async {
            let mut lines = BufReader::new(notes).lines();
            while let Some(note) = lines.next_line().await.map_err(broken)? {
                news.send(json!({"note": note}).to_string()).await.map_err(broken)?;
            }
            Ok::<(), Error>(())
        };
        tokio::try_join!(answer_questions, pass_on_notes)?;
        let status = process.wait().await.map_err(broken)?;
        if status.success() { Ok(()) } else { Err(broken(status)) }
    }
}

impl tupled_server::Extension for Uploads {
    fn routes(&self) -> Router {
        Router::new().route("/v1/spaces/{space}/import", post(import)).with_state(self.clone())
    }
}

async fn import(
    State(uploads): State<Uploads>,
    space: Result<Path<String>, PathRejection>,
    RawQuery(query): RawQuery,
    Extension(mut login): Extension<Login>,
    content: Bytes,
) -> Result<Response, Refusal> {
    let (Path(space), access) = (space?, login.access()?.clone());
    check_space_name(&space)?;
    access.require_space(&space)?;
    access.require(Right::Write)?;
    let arguments = arguments(&query.unwrap_or_default())?;
    let busy = format!("the server is importing {MOST_AT_ONCE} files already; wait for one to end");
    let place = uploads.places.clone().try_acquire_owned().map_err(|_| Error::limit(Exceeded::Count, busy))?;
    let started = start(content, arguments).await;
    let (file, mut process) =
        started.map_err(|fault| Error::new(Code::TryAgain, format!("the server cannot start the import: {fault}")))?;

    let (news, mut lines) = mpsc::channel(64);
    tokio::spawn(async move {
        let ended = tokio::select! {
            ended = uploads.attend(&mut process, &space, &access, &news) => ended,
            refusal = login.revoked() => Err(refusal),
            () = news.closed() => Ok(()),
        };
        drop((process, file, place));
        if let Err(error) = ended {
            _ = news.send(error_line(&error)).await;
        }
    });
    let lines = futures_util::stream::poll_fn(move |context| {
        lines.poll_recv(context).map(|line| line.map(|line| Ok::<_, Infallible>(line + "\n")))
    });
    // Without the second, nginx holds the progress back.
    let headers = [(CONTENT_TYPE.as_str(), "application/x-ndjson"), ("x-accel-buffering", "no")];
    Ok((headers, Body::from_stream(lines)).into_response())
}

/// The query string, as the words of `tupled import`.
fn arguments(query: &str) -> Result<Vec<String>, Error> {
    let (mut words, mut file) = (Vec::new(), "file".to_owned());
    for pair in form_pairs(query.as_bytes()) {
        match pair? {
            (name, value) if value.contains('\0') => return Err(invalid!("{:?} has a NUL in it", clip(&name))),
            (name, value) if name == "name" => file = value,
            (name, value) if OPTIONS.contains(&&*name) => words.push(format!("--{}={value}", name.replace('_', "-"))),
            (name, _) => return Err(invalid!("import takes name, {}; not {:?}", OPTIONS.join(", "), clip(&name))),
        }
    }
    words.extend(["--".into(), file]);
    Ok(words)
}

async fn start(content: Bytes, arguments: Vec<String>) -> std::io::Result<(NamedTempFile, Child)> {
    let file = NamedTempFile::new()?;
    tokio::fs::write(file.path(), content).await?;
    let mut command = Command::new(tupled_rdf::Config::default().program);
    command.arg0("tupled").arg(COMMAND).arg(file.path()).args(arguments);
    // Relative IRIs are resolved against the file's name, which should say nothing of the server's folders.
    command.env_clear().current_dir("/").process_group(0).kill_on_drop(true);
    Ok((file, command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?))
}
