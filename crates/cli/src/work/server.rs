//! A worker's view of the server: it may be away or full for any length of time, and the worker outlasts that.

use std::cell::Cell;

use tupled_model::call::Call;
use tupled_model::error::{Code, Error};
use tupled_model::parameter::Param;

use super::relay::log;
use crate::connection::{Connection, Link, RETRY_PAUSE, is_outage};
use crate::failure::{Failure, Outcome};

/// The limits that are met for a time. A refusal names its limit, and RESP says no more than that.
const PASSING_LIMITS: [&str; 4] = ["--max-memory", "--min-free-disk", "max_entries", "--max-connections"];

pub struct Server {
    pub link: Link,
    away: Cell<bool>,
}

impl Server {
    pub async fn connect(connection: &Connection) -> Outcome<Server> {
        let away = Cell::new(false);
        loop {
            match connection.open().await {
                Ok(link) => return Ok(Server { link, away }),
                Err(Failure::Refused(error)) if is_outage(&error) && connection.endpoint.timeout().is_none() => {
                    pause(&away, &error).await;
                }
                Err(failure) => return Err(failure),
            }
        }
    }

    /// Sends the call until the server has carried it out, or refused it for good.
    pub async fn insist(&self, call: Call<'static>) -> Result<Option<String>, Error> {
        let full = Cell::new(false);
        loop {
            match self.link.request(call.clone()).await {
                Err(error) if is_outage(&error) => pause(&self.away, &error).await,
                Err(error) if is_full(&error) => pause(&full, &error).await,
                reply => {
                    if self.away.replace(false) {
                        log("the server is back".to_owned()).await;
                    }
                    return reply;
                }
            }
        }
    }

    pub async fn wait_for(&self, call: Call<'static>) -> Outcome<String> {
        let call = call.with(Param::Wait, "forever");
        loop {
            match self.insist(call.clone()).await? {
                Some(reply) => return Ok(reply),
                None => tokio::time::sleep(RETRY_PAUSE).await,
            }
        }
    }
}

fn is_full(error: &Error) -> bool {
    error.code == Code::Limit && PASSING_LIMITS.iter().any(|limit| error.message.contains(limit))
}

async fn pause(told: &Cell<bool>, error: &Error) {
    if !told.replace(true) {
        log(format!("{}; trying until that passes", error.message)).await;
    }
    tokio::time::sleep(RETRY_PAUSE).await;
}
