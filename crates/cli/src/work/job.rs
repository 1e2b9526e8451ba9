//! One claimed entry, from starting its command to telling the space how that went.

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use tupled_engine::call::Call;
use tupled_engine::error::{Code, Error};
use tupled_engine::json::{self, Json};
use tupled_engine::operation::Op;
use tupled_engine::parameter::Param;

use super::Worker;
use super::process::{Finished, LONGEST_OUTPUT, Process};
use super::server::log;
use crate::failure::{Failure, Outcome};
use crate::output;
use crate::values::{self, field, quoted};

/// A renewal is also how a worker learns that its entry was deleted.
const LONGEST_RENEWAL_GAP: Duration = Duration::from_secs(1);
const RELEASE_LIMIT: Duration = Duration::from_secs(2);

struct Job<'a> {
    worker: &'a Worker<'a>,
    entry: Json<'a>,
    id: String,
    claim: String,
    data: &'a str,
}

/// An error means that the worker cannot go on.
pub async fn run(worker: &Worker<'_>, entry: String) -> Outcome {
    let entry = Json::new(&entry);
    let data = entry.field("data").map_or("{}", Json::text);
    Job { worker, entry, id: field(entry, "id"), claim: field(entry, "claim"), data }.run().await
}

impl Job<'_> {
    async fn run(&self) -> Outcome {
        let options = self.worker.options;
        let environment = [
            ("TUPLED_ID", self.id.clone()),
            ("TUPLED_TYPE", field(self.entry, "type")),
            ("TUPLED_GRAPH", field(self.entry, "graph")),
            ("TUPLED_CLAIM", self.claim.clone()),
            ("TUPLED_ATTEMPT", field(self.entry, "attempts")),
        ];
        let environment = environment.into_iter().chain(self.worker.environment.iter().cloned());
        let mut process = match Process::start(&options.command, environment, options.result.is_some()) {
            Ok(process) => process,
            // The fault is not the entry's, and the next one would fare no better.
            Err(failure) => return self.release().await.and(Err(failure)),
        };
        let rdf = self.entry.field("rdf").and_then(Json::string);
        let mut lost = std::pin::pin!(self.keep_renewed());
        let finished = tokio::select! {
            biased;
            finished = process.finish(rdf.as_deref().map_or(self.data, str::trim_end)) => Ok(finished),
            lost = &mut lost => Err(Some(lost)),
            () = self.abandoned() => Err(None),
        };
        if !matches!(finished, Ok(Ok(_))) {
            process.stop().await;
        }
        match finished {
            Ok(Ok(finished)) => tokio::select! {
                biased;
                reported = self.report(finished) => reported,
                // A result may have to wait for room. Only the report can tell a lost claim from one that it has ended.
                never = async { lost.await; std::future::pending().await } => never,
                () = self.abandoned() => self.release().await,
            },
            Ok(Err(error)) => self.release().await.and(Err(Failure::local("lost track of the command", &error))),
            Err(Some(lost)) => self.give_up(lost, "stopped its command").await,
            Err(None) => self.release().await,
        }
    }

    fn call(&self, op: Op) -> Call<'static> {
        Call::new(op, "").with(Param::Claim, self.claim.clone())
    }

    async fn abandoned(&self) {
        let _ = self.worker.abandon.subscribe().wait_for(|abandon| *abandon).await;
    }

    /// Ends only when the claim can no longer be counted on.
    async fn keep_renewed(&self) -> Error {
        let lease = self.worker.options.lease.to_duration().unwrap_or(Duration::MAX);
        loop {
            tokio::time::sleep((lease / 3).min(LONGEST_RENEWAL_GAP)).await;
            match self.worker.server.insist(self.call(Op::Renew)).await {
                Err(error) if error.code != Code::Limit => return error,
                _ => {}
            }
        }
    }

    async fn release(&self) -> Outcome {
        // If the server does not hear of it, the lease runs out instead.
        let _ = tokio::time::timeout(RELEASE_LIMIT, self.worker.server.insist(self.call(Op::Release))).await;
        Ok(())
    }

    async fn report(&self, Finished { status, output, complaint, cut_off }: Finished) -> Outcome {
        if !status.success() && self.worker.options.result.is_none() && output::is_closed() {
            // It shares our output, so it died of that and not of its entry.
            return self.release().await.and(Err(Failure::OutputClosed));
        }
        if cut_off {
            log(format!("{}: something that the command started kept its output open, and was killed", self.id)).await;
        }
        if !status.success() {
            let how = match status.signal() {
                Some(signal) => format!("killed by signal {signal}"),
                None => format!("exit status {}", status.code().unwrap_or_default()),
            };
            let reason = if complaint.is_empty() { how } else { format!("{how}: {complaint}") };
            return self.fail(reason, true).await;
        }
        let call = match &self.worker.options.result {
            None => self.call(Op::Ack),
            Some(result) => match output_json(output.as_deref()) {
                Ok(output) => self.ack_with_result(result, &output),
                Err(reason) => return self.fail(format!("the result cannot be stored: {reason}"), false).await,
            },
        };
        let writes = call.op == Op::Atomic;
        match self.worker.server.insist(call).await {
            Ok(_) => {
                self.worker.done.update(|done| done + 1);
                Ok(())
            }
            Err(error) if writes && !matches!(error.code, Code::Lost | Code::NoAuth) => {
                self.fail(format!("the result cannot be stored: {error}"), false).await?;
                // No other job's result would be allowed either.
                if error.code == Code::NoPerm { Err(error.into()) } else { Ok(()) }
            }
            Err(error) => self.give_up(error, "dropped its result").await,
        }
    }

    fn ack_with_result(&self, result_type: &str, output: &str) -> Call<'static> {
        let data = values::members([("job", quoted(&self.id).as_str()), ("input", self.data), ("output", output)]);
        let mut write = vec![("op", quoted("write")), ("type", quoted(result_type)), ("data", data)];
        write.extend(self.worker.options.result_ttl.map(|ttl| ("ttl", quoted(&ttl.to_string()))));
        let steps = format!(r#"[{{"op":"ack","claim":{}}},{}]"#, quoted(&self.claim), values::members(write));
        // One id for every try, however long the server is away.
        Call::new(Op::Atomic, "").with(Param::Steps, steps).with(Param::RequestId, format!("result-{}", self.claim))
    }

    async fn fail(&self, reason: String, retry: bool) -> Outcome {
        let call = self.call(Op::Fail).with(Param::Error, reason.clone()).with(Param::Retry, retry.to_string());
        match self.worker.server.insist(call).await {
            Ok(reply) => {
                self.worker.failed.update(|failed| failed + 1);
                let state = field(Json::new(&reply.unwrap_or_default()), "state");
                let attempt = field(self.entry, "attempts");
                log(format!("{} failed on attempt {attempt} and is {state}: {reason}", self.id)).await;
                Ok(())
            }
            Err(error) => self.give_up(error, "dropped its failure").await,
        }
    }

    /// Losing one claim is part of the work. Any other refusal would come again with the next.
    async fn give_up(&self, error: Error, consequence: &str) -> Outcome {
        if !matches!(error.code, Code::Lost | Code::NotFound) {
            return Err(error.into());
        }
        log(format!("{} is no longer ours, so we {consequence}: {}", self.id, error.message)).await;
        Ok(())
    }
}

fn output_json(output: Option<&[u8]>) -> Result<String, String> {
    let output = output.ok_or_else(|| format!("standard output is over {} MiB", LONGEST_OUTPUT >> 20))?;
    let text = str::from_utf8(output).map_err(|fault| {
        format!("standard output is not UTF-8, at byte {}; encode binary data, as with base64", fault.valid_up_to() + 1)
    })?;
    Ok(json::check(text, json::DEEPEST).map_or_else(|_| quoted(text), Into::into))
}
