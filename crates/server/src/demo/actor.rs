//! A simulated client.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tupled_hub::Service;
use tupled_model::access::Access;
use tupled_model::call::Call;
use tupled_model::error::Error;
use tupled_model::operation::Op;

#[derive(Clone)]
pub(super) struct Actor {
    pub service: Arc<dyn Service>,
    pub space: &'static str,
    pub identity: Value,
}

impl Actor {
    pub fn named(&self, identity: Value) -> Actor {
        Actor { identity, ..self.clone() }
    }

    /// A worker called `HOST:PID`, which stays listed as the libraries' workers do.
    pub fn worker(&self, name: &'static str, tasks: &'static str, capacity: usize) -> Actor {
        let worker = self.named(json!({"app": "worker", "instance": name}));
        let (host, _) = name.split_once(':').unwrap_or_default();
        let about =
            json!({"host": host, "language": "rust", "tasks": Vec::from_iter(tasks.split(',')), "capacity": capacity});
        let entry = json!({"type": "worker", "key": name, "data": about, "ttl": "15s"});
        worker.clone().repeat(4000..5000, move |worker| {
            let entry = entry.clone();
            async move { worker.write(entry).await }
        });
        worker
    }

    /// No match is `null`.
    pub async fn call(&self, op: Op, mut options: Value) -> Result<Value, Error> {
        options["as"] = self.identity.clone();
        let call = Call::from_json(op, self.space, options.to_string().as_bytes())?;
        let reply = self.service.call(call, Access::full().clone()).await?;
        Ok(reply.and_then(|result| serde_json::from_slice(&result).ok()).unwrap_or_default())
    }

    pub async fn write(&self, options: Value) -> Result<(), Error> {
        self.call(Op::Write, options).await.map(drop)
    }

    /// Does a thing for ever, with a pause in milliseconds after each time.
    pub fn repeat<F>(self, pause_between: Range<u64>, act: impl Fn(Actor) -> F + Send + 'static)
    where
        F: Future<Output = Result<(), Error>> + Send,
    {
        tokio::spawn(async move {
            loop {
                // Whoever is looking may cancel a job or drop the space, and the show goes on.
                let acted = act(self.clone());
                if let Err(error) = acted.await {
                    tracing::debug!(error = ?error.to_string(), "a demo client was refused");
                    pause(1000..2000).await;
                }
                pause(pause_between.clone()).await;
            }
        });
    }
}

pub(super) async fn pause(milliseconds: Range<u64>) {
    tokio::time::sleep(Duration::from_millis(fastrand::u64(milliseconds))).await;
}

pub(super) fn one_of<T: Copy>(choices: &[T]) -> T {
    choices[fastrand::usize(..choices.len())]
}
