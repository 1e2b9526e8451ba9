//! Runs a call wherever the leader is, and again if the leader changes under it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::{Instant, timeout};
use tupled_hub::{Hub, TextReply};
use tupled_model::access::Access;
use tupled_model::call::Call;
use tupled_model::error::{Code, Error};
use tupled_model::operation::Op;
use tupled_model::parameter::Param;
use tupled_model::time::Span;

use crate::peer::Peer;
use crate::shared::{NodeRole, Phase, Shared};
use crate::uplink::message::{Up, encode_call};
use crate::uplink::{Attempt, Slot};

/// Between attempts, unless the leader changes sooner.
pub(super) const PAUSE: Duration = Duration::from_millis(25);

pub(super) async fn attempt_here(hub: &Hub, call: Call<'_>, access: &Arc<Access>) -> Attempt {
    // These work in slices, so being stopped does not mean that nothing happened.
    let is_gradual = matches!(call.op, Op::Purge | Op::Retry);
    match hub.call_for_text(call, access).await {
        Err(error) if hub.is_stopped() && error.code == Code::TryAgain && !is_gradual => Attempt::Declined,
        Err(error) if hub.is_stopped() && matches!(error.code, Code::TryAgain | Code::InDoubt) => Attempt::InDoubt,
        reply => Attempt::Answered(reply),
    }
}

/// A call that this node has taken on. Dropping it is the client's hanging up.
struct ForwardedCall {
    node: Arc<Shared>,
    call: Call<'static>,
    access: Arc<Access>,
    /// The source of its request id, if the client gave none. It is kept until the call is answered.
    slot: Option<Slot>,
    /// Whether the latest attempt got as far as a leader.
    was_delivered: bool,
    /// The leader may have forgotten its request id by now.
    is_stale: bool,
}

pub(crate) async fn call(node: Arc<Shared>, call: Call<'static>, access: Arc<Access>) -> TextReply {
    let mut forwarded = ForwardedCall { node, call, access, slot: None, was_delivered: false, is_stale: false };
    let reply = forwarded.run().await?;
    if let Some(slot) = forwarded.slot.take() {
        forwarded.node.slots.give_back(slot);
    }
    reply
}

impl ForwardedCall {
    /// The outer error means that no leader answered.
    async fn run(&mut self) -> Result<TextReply, Error> {
        let node = self.node.clone();
        let wait = self.call.get(Param::Wait).and_then(|wait| wait.parse::<Span>().ok());
        let waits = wait.is_some_and(|wait| wait != Span::ZERO);
        let has_effect = has_effect(&self.call);
        let (began, mut roles) = (Instant::now(), node.role.subscribe());
        let (mut deadline, mut in_doubt) = (began + node.options.patience(), false);
        loop {
            let NodeRole { hub, leader, phase } = roles.borrow_and_update().clone();
            let tried = Instant::now();
            let attempt = match (hub, leader) {
                _ if phase == Phase::Stopping => break,
                (Some(hub), _) => {
                    self.was_delivered = true;
                    attempt_here(&hub, self.call.clone(), &self.access).await
                }
                (None, Some(leader)) => {
                    if has_effect && self.call.get(Param::RequestId).is_none() && self.call.op != Op::Cancel {
                        self.call.set(Param::RequestId, self.slot.insert(node.slots.take()).id());
                    }
                    self.pass_to(&leader, waits).await
                }
                (None, None) => Attempt::Declined,
            };
            match attempt {
                Attempt::Answered(Err(error)) if in_doubt && error.code == Code::TryAgain => {
                    return Err(Error { code: Code::InDoubt, ..error });
                }
                Attempt::Answered(reply) => return Ok(reply),
                Attempt::Declined => {}
                Attempt::InDoubt => in_doubt |= has_effect,
            }
            if in_doubt && (self.is_stale || self.call.get(Param::RequestId).is_none()) {
                break;
            }
            if let Some(wait) = wait.and_then(Span::to_duration) {
                self.call.set(Param::Wait, Span::from(wait.saturating_sub(began.elapsed())).to_string());
            }
            // Time spent waiting for a match is not time spent without a leader.
            if std::mem::take(&mut self.was_delivered) && waits && tried.elapsed() > node.options.election_timeout {
                deadline = Instant::now() + node.options.patience();
            }
            if Instant::now() >= deadline {
                break;
            }
            _ = timeout(PAUSE, roles.changed()).await;
        }
        Err(unanswered(&node, in_doubt))
    }

    async fn pass_to(&mut self, leader: &Peer, waits: bool) -> Attempt {
        let sent = attempt_at(&self.node, leader, waits, Up::Run, encode_call(&self.call), &self.access).await;
        let Some((attempt, is_stale)) = sent else { return Attempt::Declined };
        self.node.forwarded.fetch_add(1, Relaxed);
        (self.was_delivered, self.is_stale) = (true, is_stale);
        attempt
    }
}

pub(super) fn has_effect(call: &Call<'_>) -> bool {
    call.op.changes() || call.get(Param::Reader).is_some()
}

/// For a call that no leader has answered.
pub(super) fn unanswered(node: &Shared, in_doubt: bool) -> Error {
    let error = node.unavailable();
    if !in_doubt {
        return error;
    }
    Error { code: Code::InDoubt, ..error }
        .within("the request may have been applied, so repeat it only with the same request_id")
}

/// `None` if the leader could not be reached. Also says whether the leader may have forgotten a request id by now.
pub(super) async fn attempt_at(
    node: &Shared,
    leader: &Peer,
    waits: bool,
    frame: fn(u64, Bytes) -> Up,
    payload: Vec<u8>,
    access: &Arc<Access>,
) -> Option<(Attempt, bool)> {
    let mut roles = node.role.subscribe();
    let mut moved_on = std::pin::pin!(async {
        let has_moved = |role: &NodeRole| {
            let is_replaced = role.hub.is_some() || role.leader.as_ref().is_some_and(|other| other != leader);
            is_replaced || (waits && role.phase == Phase::Stopping)
        };
        _ = roles.wait_for(has_moved).await;
    });
    let link = tokio::select! {
        biased;
        link = node.uplink.to(&node.dialer, leader) => link?,
        () = &mut moved_on => return None,
    };
    let attempt = tokio::select! {
        biased;
        attempt = link.send(frame, payload, access) => attempt,
        () = moved_on => Attempt::InDoubt,
    };
    Some((attempt, link.is_stale()))
}

impl Drop for ForwardedCall {
    /// The leader may have handed out an entry that nobody will now receive, and only this node knows the id.
    fn drop(&mut self) {
        let hands_out = matches!(self.call.op, Op::Read | Op::Take | Op::Claim);
        let (Some(slot), Ok(runtime)) = (self.slot.take().filter(|_| hands_out), tokio::runtime::Handle::try_current())
        else {
            return;
        };
        let cancel = Call::new(Op::Cancel, self.call.space.clone()).with(Param::RequestId, slot.id());
        let cancelling: tupled_hub::TextReplying = Box::pin(call(self.node.clone(), cancel, self.access.clone()));
        runtime.spawn(cancelling);
    }
}
