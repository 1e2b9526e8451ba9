//! The leader's end of a follower's stream of calls.

use std::collections::HashMap;
use std::io;
use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::abortable;
use futures_util::stream::{FuturesUnordered, unfold};
use futures_util::{FutureExt, StreamExt};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tupled_model::access::Access;
use tupled_model::error::{Code, Error, Exceeded};

use super::call::attempt_here;
use super::{in_order, together};
use crate::peer::{Connection, receive, send_all};
use crate::shared::Shared;
use crate::uplink::Attempt;
use crate::uplink::message::{Down, Up, decode_access, decode_call};

/// Far more than one follower's connections can have in flight.
const MOST_CALLS: usize = 1 << 18;

/// When it ends, as it does if the follower falls silent, every wait that came by it is hung up.
pub(crate) async fn serve(node: &Shared, Connection { reader, writer }: Connection) -> io::Result<()> {
    // Each call has one reply, and a follower that does not read them is cut off.
    let (replies, queued) = mpsc::unbounded_channel();
    // Apart from the calls, so that a slow one holds up no keep-alive. Dropping the set ends it.
    let mut sending = JoinSet::new();
    sending.spawn(send_all(writer, queued, Down::Idle));
    let mut frames = pin!(unfold(reader, async |mut reader| Some((receive::<Up>(&mut reader).await, reader))));
    // In one task, so that calls start in the order sent.
    let (mut running, mut handles) = (FuturesUnordered::new(), HashMap::new());
    let mut caller = Arc::new(Access::default());
    loop {
        tokio::select! {
            Some(ended) = running.next() => {
                if let Ok((number, attempt)) = ended {
                    handles.remove(&number);
                    _ = replies.send(Down::Reply(number, attempt));
                }
            }
            Some(frame) = frames.next() => match frame? {
                Up::Idle => {}
                Up::Access(access) => caller = decode_access(&access)?,
                Up::Run(number, _) | Up::RunTogether(number, _) | Up::RunInOrder(number, _) if handles.len() >= MOST_CALLS => {
                    let error = Error::limit(Exceeded::Count, "this node has too many calls at the leader; use another");
                    _ = replies.send(Down::Reply(number, Attempt::Answered(Err(error))));
                }
                Up::Run(number, call) => {
                    let (call, handle) = abortable(run(node, number, call, caller.clone()));
                    handles.insert(number, handle);
                    running.push(call.left_future());
                }
                Up::RunTogether(number, calls) => {
                    let access = caller.clone();
                    let (calls, handle) = abortable(async move { (number, together::serve(node, &calls, &access).await) });
                    handles.insert(number, handle);
                    running.push(calls.boxed().right_future());
                }
                Up::RunInOrder(number, batch) => {
                    let access = caller.clone();
                    let (batch, handle) = abortable(async move { (number, in_order::serve(node, &batch, &access).await) });
                    handles.insert(number, handle);
                    running.push(batch.boxed().right_future());
                }
                Up::Abandon(number) => { if let Some(handle) = handles.remove(&number) { handle.abort(); } }
            },
            Some(sent) = sending.join_next() => return sent?,
        }
    }
}

async fn run(node: &Shared, number: u64, call: Bytes, access: Arc<Access>) -> (u64, Attempt) {
    let attempt = match (node.hub(), decode_call(&call)) {
        (None, _) => Attempt::Declined,
        (Some(hub), Ok(call)) => attempt_here(&hub, call, &access).await,
        (_, Err(_)) => {
            let message = "the leader does not know this operation or one of its options; upgrade every node";
            Attempt::Answered(Err(Error::new(Code::Invalid, message)))
        }
    };
    (number, attempt)
}
