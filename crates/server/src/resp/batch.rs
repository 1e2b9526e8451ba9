//! Hands a pipeline's commands to a service that runs them on another node, many at a time.

use tupled_model::call::Call;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use super::pipeline::{BATCH_BYTES, BATCH_COMMANDS, Pipeline};
use super::wire::Wire;
use crate::calls::{is_in_vain, waits};
use crate::metrics::Protocol;

/// A batch that ends early is sent again from there, so after one the next is only a few times as long.
const FEWEST: usize = 16;

/// Whether the engine is likely to answer it at once.
fn is_quick(call: &Call<'_>) -> bool {
    !waits(call)
        && !matches!(call.op, Op::Purge | Op::Retry | Op::Drop | Op::Spaces)
        && !call.values().any(|(param, _)| matches!(param, Param::Where | Param::Format | Param::Scope))
}

impl Pipeline<'_> {
    /// Says whether any ran. A command that has none behind it, or may take time, is left to go alone.
    pub async fn run_elsewhere(&mut self, wire: &Wire) -> bool {
        let Ok(access) = self.client.login.access().cloned() else { return false };
        let (calls, listed) = self.quick_calls(wire);
        if calls.len() < 2 {
            return false;
        }
        let replies = self.shared.service.call_in_order(calls, access).await;
        self.longest_batch = if replies.len() < listed.len() { FEWEST.max(4 * replies.len()) } else { BATCH_COMMANDS };
        for (reply, (op, length)) in replies.iter().zip(listed) {
            self.shared.metrics.count_requests(Protocol::Resp, op, 1);
            self.replies.reply(reply, &self.shared.metrics);
            self.input.consume(length);
            self.commands += 1;
        }
        !replies.is_empty()
    }

    /// Also gives the operation and the length of each. They stay in the input.
    fn quick_calls(&mut self, wire: &Wire) -> (Vec<Call<'static>>, Vec<(Op, usize)>) {
        let (mut calls, mut listed, mut at, mut is_closed) = (Vec::new(), Vec::new(), 0, None);
        while calls.len() < self.longest_batch.min(BATCH_COMMANDS) && at < BATCH_BYTES {
            let input = &self.input.pending()[at..];
            let Ok(Some(command)) = self.parser.parse(input, self.shared.config.max_request) else { break };
            let call = command.name().and_then(Op::from_name).map(|op| Call::from_words(op, command.arguments()));
            let Some(call) = call.and_then(Result::ok).filter(is_quick).map(Call::into_owned) else { break };
            let length = self.parser.advance();
            at += length;
            let is_alone = calls.is_empty() && at == self.input.pending().len();
            if is_alone || is_in_vain(&call, || *is_closed.get_or_insert_with(|| wire.is_closed())) {
                break;
            }
            listed.push((call.op, length));
            calls.push(call);
        }
        // It may have gone on to a later command.
        self.parser.advance();
        (calls, listed)
    }
}
