//! A wait, carried in legs so that both ends notice a connection that has silently died.

use std::time::{Duration, Instant};

use tupled_model::call::Call;
use tupled_model::parameter::Param;
use tupled_model::time::Span;

use super::connection::Connection;
use super::resp::Reply;
use super::retry::Retry;
use super::wait::Wait;
use crate::call_state::{CallState, RequestId};
use crate::error::Code;

/// A wait on a connection of its own.
pub(super) struct Waiting<'a> {
    pub connection: &'a Connection,
    pub wait: Wait,
    pub heartbeat: Duration,
    pub patience: Duration,
}

impl Waiting<'_> {
    /// Repeats the request at each heartbeat. That keeps its place among the waiters, and shows both ends that
    /// the other is there. `None` means that the connection ended.
    pub async fn answer(
        &self,
        call: &mut Call<'static>,
        state: &CallState,
        sent: &mut Instant,
        retry: &mut Retry,
    ) -> Option<Reply> {
        let heartbeat = self.heartbeat;
        let repeats = !matches!(state.id, RequestId::None);
        let longest = if repeats { heartbeat * 2 } else { heartbeat };
        let mut send = || {
            call.set(Param::Wait, Span::from(self.wait.left().min(longest)).to_string());
            self.connection.send(state.words(call), self.patience)
        };
        let mut reply = send();
        loop {
            if !repeats || self.wait.left().is_zero() {
                return reply.await.ok();
            }
            if let Ok(answer) = tokio::time::timeout(heartbeat, &mut reply).await {
                return answer.ok();
            }
            if self.wait.left().is_zero() {
                continue;
            }
            let (repeated, repeat) = (Instant::now(), send());
            match reply.await.ok()? {
                Ok(Some(result)) => return Some(Ok(Some(result))),
                Err(error) if error.code() == Code::InDoubt => return Some(Err(error)),
                // The repeat is now the one that may get an entry.
                _ => reply = repeat,
            }
            *sent = repeated;
            retry.reset();
        }
    }
}
