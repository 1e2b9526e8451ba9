//! Passes on the commands that a connection has pipelined, in one message.
//!
//! A batch is sent once. If its answer is lost, the next leader is only asked what became of it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tokio::time::{Instant, timeout};
use tupled_hub::{BatchId, TextReply, Transcript};
use tupled_model::access::Access;
use tupled_model::call::Call;
use tupled_model::codec::{Decoder, put_bytes, put_number};
use tupled_model::error::Code;
use tupled_model::log_record::Damaged;

use super::call::{PAUSE, attempt_at, has_effect, unanswered};
use crate::shared::{NodeRole, Phase, Shared};
use crate::uplink::message::{Up, decode_call, encode_call};
use crate::uplink::{Attempt, LONGEST_GAP, Slot};

/// Gives the replies of the first calls. The rest have not run, and with no leader at hand that is all of them.
pub(crate) async fn call_in_order(node: Arc<Shared>, calls: Vec<Call<'static>>, access: Arc<Access>) -> Vec<TextReply> {
    let Some(leader) = node.live_leader().filter(|_| node.hub().is_none()) else { return Vec::new() };
    let slot = calls.iter().any(has_effect).then(|| node.slots.take());
    let sent = attempt_at(&node, &leader, false, Up::RunInOrder, encode(&calls, slot.as_ref(), false), &access).await;
    let attempt = match (sent, &slot) {
        (Some((Attempt::InDoubt, false)), Some(slot)) => recall(&node, encode(&calls, Some(slot), true), &access).await,
        (Some((Attempt::InDoubt, _)), None) | (None, _) => Attempt::Declined,
        (Some((attempt, _)), _) => attempt,
    };
    let replies = match attempt {
        Attempt::Answered(Ok(text)) => Transcript(text.unwrap_or_default()).replies().take(calls.len()).collect(),
        Attempt::Declined => Vec::new(),
        Attempt::Answered(Err(error)) => return vec![Err(error); calls.len()],
        Attempt::InDoubt => return calls.iter().map(|call| Err(unanswered(&node, has_effect(call)))).collect(),
    };
    slot.into_iter().for_each(|slot| node.slots.give_back(slot));
    node.forwarded.fetch_add(replies.len() as u64, Relaxed);
    replies
}

async fn recall(node: &Shared, batch: Vec<u8>, access: &Arc<Access>) -> Attempt {
    let (began, mut roles) = (Instant::now(), node.role.subscribe());
    loop {
        let NodeRole { hub, leader, phase } = roles.borrow_and_update().clone();
        let attempt = match (hub, leader) {
            _ if phase == Phase::Stopping => return Attempt::InDoubt,
            (Some(_), _) => Some((serve(node, &batch, access).await, false)),
            (None, Some(leader)) => attempt_at(node, &leader, false, Up::RunInOrder, batch.clone(), access).await,
            (None, None) => None,
        };
        match attempt {
            // The leader may have forgotten the batch while this process was frozen.
            _ if began.elapsed() > LONGEST_GAP => return Attempt::InDoubt,
            Some((answer @ Attempt::Answered(Ok(_)), _)) => return answer,
            _ if began.elapsed() >= node.options.patience() => return Attempt::InDoubt,
            _ => _ = timeout(PAUSE, roles.changed()).await,
        }
    }
}

/// The leader's part. Its result is a transcript.
pub(super) async fn serve(node: &Shared, batch: &[u8], access: &Arc<Access>) -> Attempt {
    let (Some(hub), Ok((id, calls))) = (node.hub(), decode(batch)) else { return Attempt::Declined };
    match hub.call_in_order(&calls, access, id).await {
        Ok(transcript) => Attempt::Answered(Ok(Some(transcript.0))),
        Err(error) if matches!(error.code, Code::TryAgain | Code::InDoubt) => Attempt::InDoubt,
        Err(error) => Attempt::Answered(Err(error)),
    }
}

/// The slot's name, which is empty if there is none, its counter, whether it is a recall, and then the calls.
fn encode(calls: &[Call<'_>], slot: Option<&Slot>, is_recall: bool) -> Vec<u8> {
    let mut out = Vec::with_capacity(64 * calls.len());
    put_bytes(&mut out, slot.map(Slot::name).unwrap_or_default());
    put_number(&mut out, slot.map_or(0, |slot| slot.counter));
    put_number(&mut out, is_recall.into());
    calls.iter().for_each(|call| put_bytes(&mut out, encode_call(call)));
    out
}

fn decode(batch: &[u8]) -> Result<(Option<BatchId<'_>>, Vec<Call<'_>>), Damaged> {
    let (mut from, mut calls) = (Decoder(batch), Vec::new());
    let id = BatchId { slot: from.text()?, counter: from.number()?, is_recall: from.number()? != 0 };
    while !from.0.is_empty() {
        calls.push(decode_call(from.bytes()?)?);
    }
    Ok(((!id.slot.is_empty()).then_some(id), calls))
}
