//! A worker's server may be away or full for any length of time, and the worker outlasts that.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tupled::Code;

use super::relay::log;
use crate::connection::{Connection, Link, RETRY_PAUSE, is_outage};
use crate::failure::{Failure, Outcome};

/// Every call notices an outage, and one line about it is enough.
static IS_AWAY: AtomicBool = AtomicBool::new(false);

pub async fn connect(connection: &Connection) -> Outcome<Link> {
    loop {
        match connection.open().await {
            Ok(link) => {
                report(None);
                return Ok(link.insistent(report));
            }
            Err(Failure::Refused(error)) if is_outage(&error) && connection.endpoint.timeout().is_none() => {
                report(Some(&error.into()));
                tokio::time::sleep(RETRY_PAUSE).await;
            }
            Err(failure) => return Err(failure),
        }
    }
}

fn report(trouble: Option<&tupled::Error>) {
    tokio::spawn(log(match trouble {
        Some(error) if error.code() == Code::Limit || !IS_AWAY.swap(true, Relaxed) => {
            format!("{}; trying until that passes", error.message())
        }
        None if IS_AWAY.swap(false, Relaxed) => "the server is back".to_owned(),
        _ => return,
    }));
}
