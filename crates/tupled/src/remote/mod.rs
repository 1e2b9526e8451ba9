//! Gets one answer for each request from a server, through broken connections and restarts.

mod connection;
mod pool;
mod resp;
mod retry;
mod wait;
mod waiting;

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde::de::IgnoredAny;
use tupled_model::call::Call;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;
use tupled_net::Address;

use self::connection::Connection;
use self::pool::Pool;
use self::resp::Reply;
use self::retry::{RESEND_WINDOW, Retry};
use self::wait::Wait;
use self::waiting::Waiting;
use crate::call_state::{CallState, RequestId, Resend};
use crate::error::{Code, Result};

/// How long a search of a whole space may take.
const SLOW_PATIENCE: Duration = Duration::from_secs(60);
/// A larger request would hold up the shared connection, and the server may hang up on it.
const LARGEST_SHARED: usize = 256 << 10;

pub(crate) struct Remote {
    pool: Pool,
    timeout: Duration,
    heartbeat: Duration,
}

impl Remote {
    pub async fn connect(
        address: Address,
        token: Option<String>,
        timeout: Duration,
        heartbeat: Duration,
    ) -> Result<Remote> {
        let remote = Remote { pool: Pool::new(address, token, heartbeat / 4), timeout, heartbeat };
        remote.connection(false, &mut Retry::new(timeout, remote.pool.host_count())).await?;
        Ok(remote)
    }

    pub fn token(&self) -> Option<&str> {
        self.pool.token()
    }

    pub fn hang_up(&self) {
        self.pool.hang_up();
    }

    pub async fn run(&self, call: &mut Call<'static>, state: &mut CallState) -> Reply {
        let wait = Wait::of(call)?;
        if call.op == Op::Follow {
            return Box::pin(self.follow(call, wait, state)).await;
        }
        loop {
            // Only a caller that chose the id can have cancelled it from elsewhere, which ends a leg early.
            let started = matches!(state.id, RequestId::Given(_)).then(Instant::now);
            match self.leg(call, wait, state).await {
                Ok(None) if started.is_some_and(|started| started.elapsed() < self.heartbeat) => return Ok(None),
                Ok(None) if !wait.left().is_zero() => state.next_leg(),
                reply => return reply,
            }
        }
    }

    async fn follow(&self, call: &mut Call<'static>, wait: Wait, state: &mut CallState) -> Reply {
        #[derive(Deserialize)]
        struct Page {
            events: Vec<IgnoredAny>,
            cursor: String,
        }
        loop {
            // "From now" must become a cursor before any waiting, or a resend would skip events.
            let leg_wait = if call.get(Param::After).is_some() { wait } else { Wait::No };
            call.set(Param::Wait, "0");
            let reply = self.leg(call, leg_wait, state).await?;
            match reply.as_deref().map(serde_json::from_str::<Page>) {
                Some(Ok(page)) if page.events.is_empty() && !wait.left().is_zero() => {
                    call.set(Param::After, page.cursor);
                    state.next_leg();
                }
                _ => return Ok(reply),
            }
        }
    }

    async fn connection(&self, alone: bool, retry: &mut Retry) -> Result<Arc<Connection>> {
        loop {
            match if alone { self.pool.own().await } else { self.pool.shared().await } {
                // `LIMIT` here is the server's count of connections, which may include ours that broke.
                Err(error) if error.is_passing() || error.code() == Code::Limit => Box::pin(retry.pause(error)).await?,
                connection => return connection,
            }
        }
    }

    /// Sends one request until it is answered. Rare paths are boxed, to keep every call's future small.
    async fn leg(&self, call: &mut Call<'static>, wait: Wait, state: &mut CallState) -> Reply {
        let waits = !matches!(wait, Wait::No);
        let is_slow = is_slow(call);
        let alone = waits || is_slow || is_large(call);
        let is_once = call.op.changes() || call.get(Param::Reader).is_some();
        let patience = match (is_slow, waits) {
            (true, _) => SLOW_PATIENCE + self.heartbeat * 2,
            (false, true) => self.heartbeat * 2,
            (false, false) => self.heartbeat,
        };
        let hosts = self.pool.host_count();
        let mut retry = match state.resend {
            Resend::Usual => Retry::new(self.timeout, hosts),
            Resend::WithinWindow => Retry::new(RESEND_WINDOW, hosts),
            Resend::Always(report) => Retry::new(self.timeout, hosts).endless(report),
        };
        loop {
            let connection = self.connection(alone, &mut retry).await?;
            retry.check_window("the server was away for too long")?;
            state.unsettled = true;
            let mut sent = Instant::now();
            let answer = if waits {
                retry.outlast(wait);
                let waiting = Waiting { connection: &connection, wait, heartbeat: self.heartbeat, patience };
                Box::pin(waiting.answer(call, state, &mut sent, &mut retry)).await
            } else {
                connection.send(state.words(call), patience).await.ok()
            };
            let (cause, may_be_applied) = match answer {
                Some(Err(error)) if error.is_passing() => (error.clone(), error.code() == Code::InDoubt),
                None => {
                    if waits && sent.elapsed() > Duration::from_secs(1) {
                        retry.served();
                    }
                    (self.pool.lost(&connection), true)
                }
                Some(reply) => {
                    state.unsettled = matches!(reply, Ok(Some(_)));
                    if alone {
                        self.pool.put_back(connection);
                    }
                    retry.answered();
                    match reply {
                        Err(error) if error.is_shortage() && state.resend.is_endless() => {
                            // A slot remembers its refusal.
                            state.next_leg();
                            Box::pin(retry.pause(error)).await?;
                            continue;
                        }
                        reply => return reply,
                    }
                }
            };
            if may_be_applied && is_once {
                retry.doubt(sent);
            }
            state.unsettled = retry.is_in_doubt();
            self.pool.move_on(connection.host);
            drop(connection);
            Box::pin(retry.pause(cause)).await?;
        }
    }
}

/// Whether it may keep the server busy for seconds.
fn is_slow(call: &Call<'_>) -> bool {
    matches!(call.op, Op::List | Op::Count | Op::Purge | Op::Retry | Op::Explain | Op::Query | Op::Drop)
        || call.values().any(|(param, _)| matches!(param, Param::Where | Param::Scope | Param::Format))
}

fn is_large(call: &Call<'_>) -> bool {
    call.values().map(|(_, value)| value.as_bytes()).chain(call.body()).any(|value| value.len() > LARGEST_SHARED)
}
