//! The commands between `MULTI` and `EXEC`.

use futures_util::FutureExt;
use tupled_model::call::Call;
use tupled_model::error::{Error, Exceeded};
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use super::parser::Command;
use super::pending::PendingCommand;
use super::reply::{Answer, Replies};
use super::stock::{self, Client};
use crate::calls::{closed_too_soon, hands_out, waits};
use crate::config::Config;
use crate::metrics::Protocol;
use crate::shared::Shared;

#[derive(Default)]
pub(super) struct Multi {
    calls: Vec<Call<'static>>,
    /// For each command, `None` if it is the next of `calls`, or else its reply as it will be sent.
    known: Vec<Option<Vec<u8>>>,
    bytes: usize,
    /// A command has been refused, so none will run.
    is_aborted: bool,
}

impl Multi {
    /// Returns whether the connection stays open.
    pub fn queue(&mut self, command: Command<'_>, client: &mut Client, shared: &Shared, out: &mut Replies) -> bool {
        let Some(name) = command.name() else { return true };
        let queued = match Op::from_name(name).filter(|_| client.login.is_admitted()) {
            Some(op) => Call::from_words(op, command.arguments()).and_then(|call| self.add_call(call, &shared.config)),
            None if stock::changes_connection(command) => {
                out.error("ERR", "AUTH, HELLO and CLIENT SETNAME cannot be queued; send them before MULTI");
                return self.abort();
            }
            // What is left touches no space, so its reply is as good now as at `EXEC`.
            None => {
                let start = out.mark();
                if !stock::run(command, client, shared, out) {
                    return false;
                }
                if out.queue.bytes.get(start) == Some(&b'-') {
                    return self.abort();
                }
                let reply = out.queue.bytes.split_off(start);
                self.add(reply.len(), Some(reply), &shared.config)
            }
        };
        if let Err(error) = queued {
            out.refuse(&error, &shared.metrics);
            return self.abort();
        }
        out.status("QUEUED");
        true
    }

    fn add_call(&mut self, mut call: Call<'_>, config: &Config) -> Result<(), Error> {
        if waits(&call) {
            call.remove(Param::Wait);
        }
        self.add(call.words().map(<[u8]>::len).sum(), None, config)?;
        if !self.is_aborted {
            self.calls.push(call.into_owned());
        }
        Ok(())
    }

    fn add(&mut self, bytes: usize, known: Option<Vec<u8>>, config: &Config) -> Result<(), Error> {
        if self.is_aborted {
            return Ok(());
        }
        self.bytes += bytes;
        if self.bytes > config.max_request {
            return Err(config.too_large().within("MULTI"));
        }
        if self.known.len() == config.max_batch {
            let limit = config.max_batch;
            let message = format!(
                "a MULTI holds at most {limit} commands; send fewer, use a pipeline without MULTI, \
                 or raise the server's --max-batch"
            );
            return Err(Error::limit(Exceeded::Size, message));
        }
        self.known.push(known);
        Ok(())
    }

    /// The connection stays open, and in its `MULTI`, so that the commands still on their way do not run alone.
    fn abort(&mut self) -> bool {
        *self = Multi { is_aborted: true, ..Multi::default() };
        true
    }

    /// Starts the commands, or else writes why none of them runs.
    pub fn exec(
        self,
        is_closed: impl FnOnce() -> bool,
        client: &Client,
        shared: &Shared,
        out: &mut Replies,
    ) -> Option<PendingCommand> {
        let Multi { calls, known, is_aborted, .. } = self;
        let hands_out = calls.iter().any(hands_out);
        match client.login.access() {
            Err(refusal) => out.refuse(&refusal, &shared.metrics),
            Ok(_) if is_aborted => _ = out.error("EXECABORT", "no command was run, because one of them was refused"),
            Ok(_) if hands_out && is_closed() => out.refuse(&closed_too_soon(), &shared.metrics),
            Ok(access) => {
                calls.iter().for_each(|call| shared.metrics.count_requests(Protocol::Resp, call.op, 1));
                let replies = shared.service.call_together(calls, access.clone());
                let answer = replies.map(|replies| Answer::Exec { known, replies });
                return Some(PendingCommand::exec(hands_out, access.clone(), answer.boxed()));
            }
        }
        None
    }
}
