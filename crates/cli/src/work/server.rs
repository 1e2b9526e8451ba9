//! A worker's view of the server: it may be away for any length of time, and the worker outlasts that.

use std::cell::Cell;

use tupled_engine::call::Call;
use tupled_engine::error::Error;
use tupled_engine::parameter::Param;

use crate::connection::{Connection, Link, RETRY_PAUSE, is_outage};
use crate::failure::{Failure, Outcome};
use crate::output;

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
                Err(Failure::Refused(error)) if is_outage(&error) && !connection.has_timeout() => {
                    pause(&away, &error).await;
                }
                Err(failure) => return Err(failure),
            }
        }
    }

    /// Sends the call until the server has answered it.
    pub async fn insist(&self, call: Call<'static>) -> Result<Option<String>, Error> {
        loop {
            match self.link.request(call.clone()).await {
                Err(error) if is_outage(&error) => pause(&self.away, &error).await,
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
            match self.link.request(call.clone()).await {
                Ok(Some(reply)) => return Ok(reply),
                Ok(None) => tokio::time::sleep(RETRY_PAUSE).await,
                Err(error) if is_outage(&error) => pause(&self.away, &error).await,
                Err(error) => return Err(error.into()),
            }
        }
    }
}

async fn pause(away: &Cell<bool>, error: &Error) {
    if !away.replace(true) {
        log(format!("{}; trying until it answers", error.message)).await;
    }
    tokio::time::sleep(RETRY_PAUSE).await;
}

/// On another thread, so that claims are still renewed while nobody reads standard error.
pub async fn log(message: String) {
    let _ = tokio::task::spawn_blocking(move || output::note(&message)).await;
}
