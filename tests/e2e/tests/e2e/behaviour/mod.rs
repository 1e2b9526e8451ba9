//! One suite of behaviour, run against a space in memory, in a folder and on a server.

macro_rules! everywhere {
    ($($promise:ident)*) => {$(
        mod $promise {
            use tupled::Space;

            use crate::behaviour::keeps;

            #[tokio::test]
            async fn in_memory() {
                keeps(Space::in_memory(), super::$promise).await;
            }

            #[tokio::test]
            async fn in_a_folder() {
                let folder = tempfile::tempdir().unwrap();
                keeps(Space::open(&folder).unwrap(), super::$promise).await;
            }

            #[tokio::test]
            async fn on_a_server() {
                let server = tupled_e2e::Server::durable().await;
                keeps(server.connect().await, super::$promise).await;
            }
        }
    )*};
}

mod entries;
mod jobs;
mod leases;
mod outcomes;
mod together;
mod waiting;

use serde::{Deserialize, Serialize};
use tupled::{Code, Result, Space};
use tupled_e2e::soon;

async fn keeps(space: Space, promise: impl AsyncFnOnce(&Space) -> Result<()>) {
    soon("the test to end", promise(&space)).await.unwrap();
    space.close().await;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Job {
    width: u32,
}

fn code<T>(result: Result<T>) -> Option<Code> {
    result.err().map(|error| error.code())
}
