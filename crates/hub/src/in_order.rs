//! Runs part of a pipeline for another node, so that the node can learn what came of it even if the answer is lost.
//!
//! The replies of neighbouring calls to one space are remembered as one result, in the commit that holds their changes.
//! That is much cheaper than a request id for each, and unlike those it also keeps the reads in their order.

use std::sync::Arc;

use tupled_journal::LogPosition;
use tupled_model::access::Access;
use tupled_model::call::{Call, check_space_name};
use tupled_model::error::{Code, Error, Exceeded};
use tupled_model::operation::Op;
use tupled_model::parse::Parser;
use tupled_model::request::{Action, Request, RequestId};
use tupled_model::response::{Reply, Response};
use tupled_model::time::Now;

use crate::hub::Hub;
use crate::pending::{Outcome, Pending};
use crate::routing::Route;
use crate::together::{MOST_WORK, TextReply};

/// No more calls run once the replies are this large.
const MOST_BYTES: usize = 256 << 10;

/// Names a batch. `slot` is reused, with a higher `counter`, once the batch has been answered.
#[derive(Clone, Copy)]
pub struct BatchId<'a> {
    pub slot: &'a str,
    pub counter: u64,
    /// Nothing is to run. The replies are those of what did, and the rest is barred from running late.
    pub is_recall: bool,
}

/// Replies as text, each ended by a zero byte, which JSON never has.
#[derive(Default)]
pub struct Transcript(pub Vec<u8>);

impl Transcript {
    fn add(&mut self, reply: &Reply, now: Now) {
        match reply {
            Ok(response) => response.iter().for_each(|response| response.render(now, &mut self.0)),
            Err(Error { code, exceeded, message }) => {
                let line = format!("-{} {} {message}", code.name(), exceeded.map_or("", Exceeded::name));
                self.0.extend(line.bytes().filter(|byte| *byte != 0));
            }
        }
        self.0.push(0);
    }

    pub fn replies(&self) -> impl Iterator<Item = TextReply> {
        self.0.split_inclusive(|byte| *byte == 0).map(|line| match &line[..line.len() - 1] {
            [] => Ok(None),
            [b'-', error @ ..] => {
                let error = String::from_utf8_lossy(error);
                let mut parts = error.splitn(3, ' ');
                let code = parts.next().and_then(Code::from_name).unwrap_or(Code::InDoubt);
                let exceeded = parts.next().and_then(Exceeded::from_name);
                Err(Error { code, exceeded, message: parts.next().unwrap_or_default().into() })
            }
            json => Ok(Some(json.into())),
        })
    }
}

/// A batch under way.
struct Batch<'a> {
    hub: &'a Hub,
    is_recall: bool,
    transcript: Transcript,
    position: Option<LogPosition>,
    /// The call that the engine could not answer at once, and where its reply belongs.
    pending: Option<(Pending, usize)>,
}

impl Hub {
    /// Gives the replies of as many calls as ran, which may be none: it stops before one that a layer serves, and after
    /// one that takes time. The calls must not wait. An error stands for the replies of all.
    pub async fn call_in_order(
        &self,
        calls: &[Call<'_>],
        access: &Arc<Access>,
        id: Option<BatchId<'_>>,
    ) -> Result<Transcript, Error> {
        let (mut parser, is_recall) = (Parser::new(*self.limits()), id.is_some_and(|id| id.is_recall));
        let requests = Vec::from_iter(calls.iter().map_while(|call| match self.route(&mut parser, call, access) {
            Ok(Route::Engine(request)) => Some(Ok(*request)),
            Ok(Route::Elsewhere(_)) => None,
            Err(error) => Some(Err(error)),
        }));
        let id = id.filter(|_| is_recall || requests.iter().flatten().any(Request::has_effect));
        let mut batch =
            Batch { hub: self, is_recall, transcript: Transcript::default(), position: None, pending: None };
        let mut requests = requests.into_iter();
        for (number, run) in calls.chunk_by(|one, next| one.space == next.space).enumerate() {
            let (space, requests) = (&*run[0].space, Vec::from_iter(requests.by_ref().take(run.len())));
            if let Err(refusal) = check_space_name(space).and_then(|_| access.require_space(space)) {
                run.iter().for_each(|_| batch.transcript.add(&Err(refusal.clone()), self.now()));
                continue;
            }
            let memo = id.map(|id| memo(id, number, access)).transpose()?;
            if batch.run(space, requests, memo)? < run.len() || batch.pending.is_some() {
                break;
            }
        }
        if let Some((pending, at)) = batch.pending {
            batch.transcript.0.truncate(at);
            batch.transcript.add(&pending.await, self.now());
        }
        if let Some(position) = batch.position {
            self.settle(position).await?;
        }
        Ok(batch.transcript)
    }
}

/// The request under whose id the replies of one run of calls are remembered.
fn memo(BatchId { slot, counter, .. }: BatchId<'_>, run: usize, access: &Arc<Access>) -> Result<Request, Error> {
    let id = RequestId::parse(&format!("{slot}-{run}.{counter}"), access, 0)?;
    Ok(Request { id: Some(id), ..Request::new(Op::Write, Action::Stats, access.clone()) })
}

impl Batch<'_> {
    /// Runs calls to one space under one hold of its lock, and says how many have replies.
    fn run(
        &mut self,
        space: &str,
        requests: Vec<Result<Request, Error>>,
        mut memo: Option<Request>,
    ) -> Result<usize, Error> {
        let mut guard = match self.hub.lock_named(space) {
            Err(_) if !self.is_recall => return Ok(0),
            guard => guard?,
        };
        let (start, began, now) = (self.transcript.0.len(), guard.hosted.space.work_done(), guard.now);
        match memo.as_mut().and_then(|memo| guard.hosted.space.recall(memo)) {
            Some(Ok(Some(Response::Json(earlier)))) => self.transcript.0.extend_from_slice(earlier.as_bytes()),
            Some(_) => {}
            None => {
                for request in requests.into_iter().filter(|_| !self.is_recall) {
                    guard.gives_way = guard.hosted.space.work_done().wrapping_sub(began) >= MOST_WORK;
                    if guard.gives_way || self.transcript.0.len() >= MOST_BYTES {
                        break;
                    }
                    match request.map_or_else(|error| Outcome::Ready(Err(error)), |request| guard.run(request)) {
                        Outcome::Ready(reply) => self.transcript.add(&reply, now),
                        Outcome::Pending(pending) => {
                            self.pending = Some((pending, self.transcript.0.len()));
                            let lost = Error::new(Code::InDoubt, "the leader was lost while it ran this command");
                            self.transcript.add(&Err(lost), now);
                            break;
                        }
                    }
                }
                if let Some(memo) = memo {
                    let replies = String::from_utf8_lossy(&self.transcript.0[start..]).into();
                    guard.hosted.space.remember(&memo, &Response::Json(replies));
                }
            }
        }
        self.position = self.position.max(Some(guard.unlock()));
        Ok(self.transcript.0[start..].iter().filter(|byte| **byte == 0).count())
    }
}
