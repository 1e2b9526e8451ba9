//! One claimed entry, from starting its command to telling the space how that went.

use std::borrow::Cow;
use std::cell::Cell;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use rustix::io::Errno;
use tokio::sync::watch;
use tupled_model::call::Call;
use tupled_model::error::{Code, Error};
use tupled_model::json::Json;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;
use tupled_model::time::Span;

use super::files::Files;
use super::process::{Ended, LONGEST_OUTPUT, Launcher, OUTPUT_GRACE, Printed};
use super::program;
use super::relay::log;
use super::stand_ins::stand_ins;
use crate::connection::Link;
use crate::failure::{Failure, Outcome};
use crate::values::{self, field, quoted};

/// A renewal is also how a worker learns that its entry was deleted.
const LONGEST_RENEWAL_GAP: Duration = Duration::from_secs(1);
const RELEASE_LIMIT: Duration = Duration::from_secs(2);
/// After the system has had no room for another command.
const SHORTAGE_PAUSE: Duration = Duration::from_secs(1);

/// What every job shares.
pub struct Shared<'a> {
    pub link: &'a Link,
    pub launcher: Launcher<'a>,
    pub lease: Span,
    pub result_type: Option<&'a str>,
    pub result_ttl: Option<Span>,
    /// Set when running commands are to be stopped, not waited for.
    pub abandon: watch::Sender<bool>,
    pub tally: Tally,
}

#[derive(Default)]
pub struct Tally {
    pub done: Cell<u64>,
    pub failed: Cell<u64>,
    pub died: Cell<u64>,
    has_run_short: Cell<bool>,
}

struct Job<'a> {
    worker: &'a Shared<'a>,
    entry: Json<'a>,
    id: String,
    claim: String,
    data: &'a str,
}

/// An error means that the worker cannot go on.
pub async fn run(worker: &Shared<'_>, entry: String) -> Outcome {
    let entry = Json::new(&entry);
    let data = entry.field("data").map_or("{}", Json::text);
    Job { worker, entry, id: field(entry, "id"), claim: field(entry, "claim"), data }.run().await
}

impl Job<'_> {
    async fn run(&self) -> Outcome {
        let environment = [
            ("TUPLED_ID", self.id.clone()),
            ("TUPLED_TYPE", field(self.entry, "type")),
            ("TUPLED_GRAPH", field(self.entry, "graph")),
            ("TUPLED_CONTENT_TYPE", field(self.entry, "content_type")),
            ("TUPLED_CLAIM", self.claim.clone()),
            ("TUPLED_ATTEMPT", field(self.entry, "attempts")),
        ];
        let files = match Files::of(self.entry) {
            Ok(files) => files,
            Err(error) if is_shortage(&error) => return self.not_started(error).await,
            Err(error) => {
                let doing = format!("cannot save the inputs of {} in a temporary file; set TMPDIR", self.id);
                return self.release().await.and(Err(Failure::local(doing, &error)));
            }
        };
        let environment = environment.into_iter().map(|(name, value)| (name, Some(value.into())));
        let mut process = match self.worker.launcher.start(environment.chain(files.environment())) {
            Ok(process) => process,
            Err(error) => return self.not_started(error).await,
        };
        let rdf = self.entry.field("rdf").and_then(Json::string);
        let mut lost =
            std::pin::pin!(self.worker.link.keep_renewed(self.claim.clone(), self.worker.lease, LONGEST_RENEWAL_GAP));
        let printed = tokio::select! {
            biased;
            printed = process.converse(rdf.as_deref().map_or(self.data, str::trim_end)) => Ok(printed),
            lost = &mut lost => Err(Some(lost)),
            () = self.abandoned() => Err(None),
        };
        match (printed, process.end().await) {
            (Ok(Ok(printed)), Ok(ended)) => tokio::select! {
                biased;
                reported = self.report(printed, ended) => reported,
                // A result may have to wait for room. Only the report can tell a lost claim from one that it has ended.
                never = async { lost.await; std::future::pending().await } => never,
                () = self.abandoned() => self.release().await,
            },
            (Ok(Err(failure)), _) | (Ok(_), Err(failure)) => self.release().await.and(Err(failure)),
            (Err(Some(lost)), _) => self.give_up(lost, "stopped its command").await,
            (Err(None), _) => self.release().await,
        }
    }

    /// The fault is not the entry's. A shortage passes, and anything else would be the same for the next.
    async fn not_started(&self, error: io::Error) -> Outcome {
        self.release().await?;
        let name = &self.worker.launcher.words[0];
        match Errno::from_io_error(&error) {
            // No other command holds files that it could give back.
            Some(Errno::MFILE) if self.worker.launcher.is_alone => {
                return Err(program::cannot_run(name, "the limit on open files is too low; raise `ulimit -n`"));
            }
            _ if is_shortage(&error) => {}
            _ => return program::check(name).and(Err(program::cannot_run(name, error))),
        }
        if !self.worker.tally.has_run_short.replace(true) {
            log(format!("cannot start another command: {error}; trying until that passes")).await;
        }
        tokio::time::sleep(SHORTAGE_PAUSE).await;
        Ok(())
    }

    fn call(&self, op: Op) -> Call<'static> {
        Call::new(op, "").with(Param::Claim, self.claim.clone())
    }

    async fn abandoned(&self) {
        let _ = self.worker.abandon.subscribe().wait_for(|abandon| *abandon).await;
    }

    async fn release(&self) -> Outcome {
        // If the server does not hear of it, the lease runs out instead.
        let _ = tokio::time::timeout(RELEASE_LIMIT, self.worker.link.request(self.call(Op::Release))).await;
        Ok(())
    }

    async fn report(&self, Printed { output, length, complaint, is_cut_off }: Printed, ended: Ended) -> Outcome {
        if !ended.status.success() {
            let how = match ended.status.signal() {
                Some(signal) => format!("killed by signal {signal}"),
                None => format!("exit status {}", ended.status.code().unwrap_or_default()),
            };
            let reason = if complaint.is_empty() { how } else { format!("{how}: {complaint}") };
            return self.fail(reason, true).await;
        }
        if is_cut_off {
            let reason = format!(
                "the output is cut off: something that the command started still had it open {} s after the command \
                 ended; make the command wait for what it starts",
                OUTPUT_GRACE.as_secs()
            );
            return self.fail(reason, false).await;
        }
        if ended.left_some_running {
            log(format!("{}: stopped what its command left running", self.id)).await;
        }
        let acked = match (self.worker.result_type, output_text(&output, length)) {
            (None, text) => self.ack_with_what_fits(text.ok(), &output, length).await,
            (Some(result_type), Ok(output)) => self.ack_with_result(result_type, output).await,
            (Some(_), Err(reason)) => return self.fail(format!("the result cannot be stored: {reason}"), false).await,
        };
        match acked {
            Ok(_) => {
                self.worker.tally.done.update(|done| done + 1);
                Ok(())
            }
            Err(error) if self.worker.result_type.is_some() && !matches!(error.code, Code::Lost | Code::NoAuth) => {
                self.fail(format!("the result cannot be stored: {error}"), false).await?;
                // No other job's result would be allowed either.
                if error.code == Code::NoPerm { Err(error.into()) } else { Ok(()) }
            }
            Err(error) => self.give_up(error, "dropped its result").await,
        }
    }

    /// Nobody asked for the output to be kept, so the job succeeds whatever it is like.
    async fn ack_with_what_fits(
        &self,
        text: Option<&str>,
        output: &[u8],
        length: u64,
    ) -> Result<Option<String>, Error> {
        let ack = |result: String| self.worker.link.request(self.call(Op::Ack).with(Param::Result, result));
        let does_not_fit = |acked: &Result<_, Error>| acked.as_ref().is_err_and(|error| error.code == Code::Limit);
        if length > 0 {
            if let Some(text) = text {
                let acked = ack(self.storable(text).await).await;
                if !does_not_fit(&acked) {
                    return acked;
                }
            }
            for result in stand_ins(output, length, &self.worker.link.token) {
                let acked = ack(result).await;
                if !does_not_fit(&acked) {
                    return acked;
                }
            }
        }
        self.worker.link.request(self.call(Op::Ack)).await
    }

    async fn ack_with_result(&self, result_type: &str, output: &str) -> Result<Option<String>, Error> {
        let is_silent = output.is_empty();
        let (input, output) = (self.storable(self.data).await, self.storable(output).await);
        let mut ack = vec![("op", quoted("ack")), ("claim", quoted(&self.claim))];
        ack.extend((!is_silent).then(|| ("result", output.clone())));
        let ack = values::members(ack);
        let job = quoted(&self.id);
        let whole = values::members([("job", &job), ("input", &input), ("output", &output)]);
        match self.worker.link.request(self.ack_and_write(&ack, result_type, whole, "result")).await {
            // The input is only an echo, and must not cost the job its result.
            Err(error) if error.code == Code::Limit => {
                let short = values::members([("job", &job), ("output", &output)]);
                let acked =
                    self.worker.link.request(self.ack_and_write(&ack, result_type, short, "short-result")).await?;
                log(format!("{}: its result leaves out the input, which does not fit", self.id)).await;
                Ok(acked)
            }
            acked => acked,
        }
    }

    /// As JSON if it parses and otherwise as text, without the worker's token.
    async fn storable(&self, text: &str) -> String {
        let text = self.worker.link.token.hide_in(text);
        if let Cow::Owned(_) = text {
            log(format!("{}: the worker's token is redacted from its result", self.id)).await;
        }
        values::json_or_text(&text)
    }

    fn ack_and_write(&self, ack: &str, result_type: &str, data: String, form: &str) -> Call<'static> {
        let mut write = vec![("op", quoted("write")), ("type", quoted(result_type)), ("data", data)];
        write.extend(self.worker.result_ttl.map(|ttl| ("ttl", quoted(&ttl.to_string()))));
        let steps = format!("[{ack},{}]", values::members(write));
        // One id for every try, however long the server is away.
        Call::new(Op::Atomic, "").with(Param::Steps, steps).with(Param::RequestId, format!("{form}-{}", self.claim))
    }

    async fn fail(&self, reason: String, retry: bool) -> Outcome {
        let call = self.call(Op::Fail).with(Param::Error, reason.clone()).with(Param::Retry, retry.to_string());
        match self.worker.link.request(call).await {
            Ok(reply) => {
                let state = field(Json::new(&reply.unwrap_or_default()), "state");
                self.worker.tally.failed.update(|failed| failed + 1);
                self.worker.tally.died.update(|died| died + u64::from(state == "dead"));
                let reason = self.worker.link.token.hide_in(&reason);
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

fn is_shortage(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE | Errno::AGAIN | Errno::NOMEM))
}

fn output_text(output: &[u8], length: u64) -> Result<&str, String> {
    if length > LONGEST_OUTPUT as u64 {
        return Err(format!("standard output is over {} MiB", LONGEST_OUTPUT >> 20));
    }
    str::from_utf8(output).map_err(|fault| {
        format!("standard output is not UTF-8, at byte {}; encode binary data, as with base64", fault.valid_up_to() + 1)
    })
}
