//! Runs several calls as one at the leader.
//!
//! They are not given request ids, so once a leader may have run them they are never sent again.

use std::sync::Arc;

use bytes::Bytes;
use tokio::time::{Instant, sleep};
use tupled_hub::TextReply;
use tupled_model::access::Access;
use tupled_model::call::Call;
use tupled_model::error::{Code, Error};

use super::call::PAUSE;
use crate::shared::Shared;
use crate::uplink::Attempt;
use crate::uplink::message::{Up, decode_call, encode_call};
use crate::wire::Wire;

pub(crate) async fn call_together(node: Arc<Shared>, calls: Vec<Call<'static>>, access: Arc<Access>) -> Vec<TextReply> {
    let deadline = Instant::now() + node.options.patience();
    let refusal = loop {
        if let Some(hub) = node.hub() {
            return hub.call_together(&calls, &access).await;
        }
        match attempt(&node, &calls, &access).await {
            Attempt::Declined if Instant::now() < deadline => sleep(PAUSE).await,
            Attempt::Declined => break node.unavailable(),
            Attempt::Answered(Ok(Some(replies))) => match Vec::<Attempt>::decode(&replies) {
                Ok(replies) if replies.len() == calls.len() => return replies.into_iter().map(reply_of).collect(),
                _ => break in_doubt(),
            },
            Attempt::Answered(Err(refusal)) => break refusal,
            _ => break in_doubt(),
        }
    };
    vec![Err(refusal); calls.len()]
}

async fn attempt(node: &Shared, calls: &[Call<'_>], access: &Arc<Access>) -> Attempt {
    let Some(leader) = node.live_leader() else { return Attempt::Declined };
    let Some(link) = node.uplink.to(&node.dialer, &leader).await else { return Attempt::Declined };
    let calls: Vec<Bytes> = calls.iter().map(|call| encode_call(call).into()).collect();
    link.send(Up::RunTogether, calls.encode(), access).await
}

/// The leader's part. Its result is the list of the replies.
pub(super) async fn serve(node: &Shared, calls: &[u8], access: &Arc<Access>) -> Attempt {
    let (Some(hub), Ok(calls)) = (node.hub(), Vec::<Bytes>::decode(calls)) else { return Attempt::Declined };
    let Ok(calls) = calls.iter().map(|call| decode_call(call)).collect::<Result<Vec<_>, _>>() else {
        return Attempt::Declined;
    };
    let replies: Vec<_> = hub.call_together(&calls, access).await.into_iter().map(Attempt::Answered).collect();
    Attempt::Answered(Ok(Some(replies.encode())))
}

fn reply_of(attempt: Attempt) -> TextReply {
    match attempt {
        Attempt::Answered(reply) => reply,
        _ => Err(in_doubt()),
    }
}

fn in_doubt() -> Error {
    let message = "the leader was lost, and may have run these commands; repeat them only with the same request ids";
    Error::new(Code::InDoubt, message)
}
