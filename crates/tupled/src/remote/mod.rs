//! Gets one answer for each request from a server, through broken connections and restarts.

mod connection;
mod pool;
mod resp;
mod retry;
mod waiting;

use std::time::{Duration, Instant};

use serde::Deserialize;
use serde::de::IgnoredAny;

use self::pool::Pool;
pub(crate) use self::resp::Reply;
pub(crate) use self::retry::RESEND_WINDOW;
use self::retry::Retry;
use self::waiting::{Wait, Waiting};
use crate::slot::{Flight, RequestId};
use crate::{Address, Call, Code, Op, Param, Result};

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
        let pool = Pool::new(address, token, heartbeat / 4);
        let mut retry = Retry::new(timeout, pool.host_count());
        loop {
            match pool.shared().await {
                Ok(_) => return Ok(Remote { pool, timeout, heartbeat }),
                Err(error) if error.is_passing() => retry.pause(error).await?,
                Err(error) => return Err(error),
            }
        }
    }

    pub fn hang_up(&self) {
        self.pool.hang_up();
    }

    pub async fn run(&self, call: &mut Call<'static>, flight: &mut Flight) -> Reply {
        let wait = Wait::of(call)?;
        if call.op == Op::Follow {
            return Box::pin(self.follow(call, wait, flight)).await;
        }
        loop {
            // Only a caller that chose the id can have cancelled it from elsewhere, which ends a leg early.
            let started = matches!(flight.id, RequestId::Given(_)).then(Instant::now);
            match self.leg(call, wait, flight).await {
                Ok(None) if started.is_some_and(|started| started.elapsed() < self.heartbeat) => return Ok(None),
                Ok(None) if !wait.left().is_zero() => flight.next_leg(),
                reply => return reply,
            }
        }
    }

    async fn follow(&self, call: &mut Call<'static>, wait: Wait, flight: &mut Flight) -> Reply {
        #[derive(Deserialize)]
        struct Page {
            events: Vec<IgnoredAny>,
            cursor: String,
        }
        loop {
            // "From now" must become a cursor before any waiting, or a resend would skip events.
            let leg_wait = if call.get(Param::After).is_some() { wait } else { Wait::No };
            call.set(Param::Wait, "0");
            let reply = self.leg(call, leg_wait, flight).await?;
            match reply.as_deref().map(serde_json::from_str::<Page>) {
                Some(Ok(page)) if page.events.is_empty() && !wait.left().is_zero() => {
                    call.set(Param::After, page.cursor);
                    flight.next_leg();
                }
                _ => return Ok(reply),
            }
        }
    }

    /// Sends one request until it is answered. Rare paths are boxed, to keep every call's future small.
    async fn leg(&self, call: &mut Call<'static>, wait: Wait, flight: &mut Flight) -> Reply {
        let waits = !matches!(wait, Wait::No);
        let is_slow = is_slow(call);
        let alone = waits || is_slow || call.values().any(|(_, value)| value.len() > LARGEST_SHARED);
        let changes = call.op.changes() || call.get(Param::Reader).is_some();
        let patience = match (is_slow, waits) {
            (true, _) => SLOW_PATIENCE + self.heartbeat * 2,
            (false, true) => self.heartbeat * 2,
            (false, false) => self.heartbeat,
        };
        let mut retry = Retry::new(self.timeout, self.pool.host_count());
        loop {
            let connection = match if alone { self.pool.own().await } else { self.pool.shared().await } {
                Ok(connection) => connection,
                // `LIMIT` here is the server's count of connections, which may include ours that broke.
                Err(error) if error.is_passing() || error.code() == Code::Limit => {
                    Box::pin(retry.pause(error)).await?;
                    continue;
                }
                Err(error) => return Err(error),
            };
            retry.check_window("the server was away for too long")?;
            flight.unsettled = true;
            let mut sent = Instant::now();
            let answer = if waits {
                retry.outlast(wait);
                let waiting = Waiting { connection: &connection, wait, heartbeat: self.heartbeat, patience };
                Box::pin(waiting.answer(call, flight, &mut sent, &mut retry)).await
            } else {
                connection.send(words(call, flight), patience).await.ok()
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
                    flight.unsettled = matches!(reply, Ok(Some(_)));
                    if alone {
                        self.pool.put_back(connection);
                    }
                    return reply;
                }
            };
            if may_be_applied && changes {
                retry.doubt(sent);
            }
            flight.unsettled = retry.is_in_doubt();
            self.pool.move_on(connection.host);
            drop(connection);
            Box::pin(retry.pause(cause)).await?;
        }
    }
}

fn words<'a>(call: &'a Call<'_>, flight: &'a Flight) -> impl Iterator<Item = &'a str> + Clone {
    call.words().chain(flight.slot_id().into_iter().flat_map(|id| [Param::RequestId.name(), id]))
}

/// Whether it may keep the server busy for seconds.
fn is_slow(call: &Call<'_>) -> bool {
    matches!(call.op, Op::List | Op::Count | Op::Purge | Op::Retry | Op::Explain | Op::Query | Op::Drop)
        || call.values().any(|(param, _)| matches!(param, Param::Where | Param::Scope | Param::Format))
}
