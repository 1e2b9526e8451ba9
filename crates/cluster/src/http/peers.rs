//! The called side of a stream between nodes.

use std::io;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{CONNECTION, UPGRADE};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use hyper_util::rt::TokioIo;
use openraft::raft::{AppendError, TransferLeaderRequest};
use tupled_model::error::{Code, Error};

use crate::peer::{Addressee, Answer, Connection, LONGEST_IDLE, PATH, PROTOCOL, Question, snapshot};
use crate::shared::{Member, Shared};
use crate::{forward, status};

pub(crate) fn route(node: Arc<Shared>) -> Router {
    Router::new().route(PATH, get(upgrade)).with_state(node)
}

async fn upgrade(State(node): State<Arc<Shared>>, request: Request) -> Response {
    if request.headers().get(UPGRADE).is_none_or(|protocol| protocol != PROTOCOL) {
        let message = format!("this route is for nodes that speak {PROTOCOL}; run versions of tupled that share one");
        return tupled_server::error_response(Error::new(Code::Invalid, message));
    }
    tokio::spawn(async move {
        let Ok(upgraded) = hyper::upgrade::on(request).await else { return };
        let link = Connection::new(Box::new(TokioIo::new(upgraded)), node.options.silence());
        if let Err(fault) = serve(&node, link).await {
            tracing::debug!(%fault, "a stream from a node ended");
        }
    });
    (StatusCode::SWITCHING_PROTOCOLS, [(CONNECTION, "upgrade"), (UPGRADE, PROTOCOL)]).into_response()
}

fn check(node: &Shared, to: Addressee) -> Result<(), &'static str> {
    let Some((cluster, id)) = to else { return Ok(()) };
    match node.dialer.cluster.get() {
        Some(own) if *own != cluster => Err("it holds another cluster's data"),
        _ if id != node.dialer.node => {
            Err("its folder is not the one that joined; if that is lost, put it back in with `tupled cluster add`")
        }
        _ if node.dialer.holdings.is_barred() => {
            Err("its folder is an old copy, or has lost commits; put it back in with `tupled cluster add`")
        }
        _ => Ok(()),
    }
}

async fn serve(node: &Arc<Shared>, mut link: Connection) -> io::Result<()> {
    let to = node.dialer.secret.receive(&mut link, &node.dialer.holdings, |to| check(node, to)).await?;
    loop {
        link.reader.silence = LONGEST_IDLE * 2;
        let question = link.receive().await?;
        link.reader.silence = node.options.silence();
        // It may have joined a cluster since the greeting.
        let member = node.member.get().filter(|_| to.is_some() && check(node, to).is_ok());
        let answer = match (question, member) {
            (Question::Standing, _) => Answer::Standing(node.standing()),
            (Question::Readmit, _) => {
                node.dialer.holdings.readmit();
                Answer::Done
            }
            (Question::Calls, Some(_)) => return forward::serve(node, link).await,
            (Question::Snapshot(vote, mark, room), Some(member)) => {
                if !snapshot::has_room(&node.guard, room) {
                    return link.send(&Answer::Unable).await;
                }
                return snapshot::receive(&mut link, &member.raft, &node.options.data, vote, mark).await;
            }
            (Question::Calls | Question::Snapshot(..), None) => return Ok(()),
            (question, Some(member)) => answer(node, member, question).await.unwrap_or(Answer::Unable),
            (_, None) => Answer::Unable,
        };
        link.send(&answer).await?;
    }
}

async fn answer(node: &Shared, member: &Member, question: Question) -> Option<Answer> {
    let raft = &member.raft;
    Some(match question {
        Question::Append(request, serves, held) => {
            node.dialer.holdings.learn(held);
            let committed = request.leader_commit;
            let response = raft.append_entries(request).await.ok()?;
            if !matches!(response, Err(AppendError::HigherVote(_))) {
                *node.heard_leader.lock() = Some((std::time::Instant::now(), serves));
                if let Some(id) = committed {
                    _ = node.caught_up_at.set(id.index + 1);
                }
            }
            response.into()
        }
        _ if node.dialer.holdings.is_outdated() => return None,
        Question::Vote(request) => Answer::Vote(raft.vote(request).await.ok()?),
        Question::PreVote(request) => Answer::Vote(raft.pre_vote(request).await.ok()?),
        Question::TakeOver(from, to, last) => {
            raft.handle_transfer_leader(TransferLeaderRequest::new(from, to, last)).await.ok()?.ok()?;
            Answer::Done
        }
        Question::Committed => Answer::Committed(member.confirm(&node.options).await?.index + 1),
        Question::Status if node.hub().is_some() => Answer::Status(status::own(node).to_string()),
        _ => return None,
    })
}
