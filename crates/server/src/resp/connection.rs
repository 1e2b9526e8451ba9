//! A RESP connection's life: when to read, run, write and give up.

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::task::{Context, Poll};

use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, sleep_until, timeout};
use tupled_model::error::{Error, Exceeded};

use super::pipeline::{Next, Pipeline};
use super::wire::Wire;
use crate::hang_ups::Watch;
use crate::shared::Shared;
use crate::sniff::Opening;
use crate::stream::linger;

/// With this much unsent, commands are put off until the client reads.
const UNSENT_PAUSE: usize = 256 << 10;
/// Unless this much input has piled up too. The client is then sending everything before it reads anything,
/// and commands go on up to the next bound, so that the two ends do not block each other.
const BACKLOG_RESUME: usize = 1 << 20;
const UNSENT_MOST: usize = 32 << 20;
/// Input is buffered up to the largest request and this much more.
const BACKLOG_MARGIN: usize = 1 << 20;

pub(crate) async fn serve(opening: Opening, shared: &Shared, peer: SocketAddr, id: u64) -> io::Result<()> {
    let mut connection = Connection {
        shared,
        wire: Wire::new(opening.stream),
        pipeline: Pipeline::new(shared, opening.received, peer, id),
        opened: Instant::now(),
        partial: None,
        watch: None,
    };
    connection.converse().await?;
    Box::pin(connection.close()).await
}

struct Connection<'a> {
    shared: &'a Shared,
    /// Before `wire`, so that a wait has ended by the time that its socket closes.
    pipeline: Pipeline<'a>,
    wire: Wire,
    watch: Option<Watch>,
    opened: Instant,
    /// The number of a command that has only partly arrived, and since when.
    partial: Option<(u64, Instant)>,
}

impl Connection<'_> {
    async fn converse(&mut self) -> io::Result<()> {
        // Kept across turns, so that a busy connection does not queue for the server's news on each one.
        let mut listener = self.shared.status.subscribe();
        loop {
            let mut news = pin!(listener.changed());
            loop {
                self.pipeline.client.login.refresh();
                let next = self.work().await;
                match next {
                    Next::Close => return Ok(()),
                    Next::Input if self.wire.has_ended || self.pipeline.client.login.is_stopping() => return Ok(()),
                    Next::Turn if self.may_run() => {
                        poll_fn(|cx| Poll::Ready(self.poll_send(cx))).await?;
                        tokio::task::yield_now().await;
                        continue;
                    }
                    _ => {}
                }
                let deadline = self.deadline(next);
                tokio::select! {
                    biased;
                    moved = poll_fn(|cx| self.poll_progress(cx, next)) => moved?,
                    _ = &mut news => break,
                    () = async { sleep_until(deadline.unwrap_or_else(Instant::now)).await }, if deadline.is_some() => {
                        let refusal = self.pipeline.client.login.access().err();
                        self.pipeline.refuse(&refusal.unwrap_or_else(|| self.shared.config.too_slow()));
                        return Ok(());
                    }
                }
            }
        }
    }

    /// Does all that can be done without the client.
    async fn work(&mut self) -> Next {
        self.pipeline.collect();
        if self.pipeline.awaited.is_empty() {
            if self.watch.is_some() {
                // The reply need not wait for the system call below. A failure will show again at the next send.
                _ = poll_fn(|cx| Poll::Ready(self.poll_send(cx))).await;
            }
            self.set_watch(false);
            if self.pipeline.input.pending().is_empty() {
                return Next::Input;
            }
            if !self.may_run() {
                return Next::Turn;
            }
            self.shared.hang_ups.let_pass().await;
            let next = self.pipeline.run(&self.wire).await;
            if next != Next::Answer {
                return next;
            }
        }
        self.pipeline.overtake();
        let is_waiting = self.pipeline.is_waiting();
        self.set_watch(is_waiting && self.pipeline.awaited[0].consumes);
        if !is_waiting {
            // On a node that has no leader, even a take that does not wait can outlast its client.
            let is_in_vain = self.wire.has_ended && self.pipeline.awaited.iter().all(|pending| pending.hands_out);
            return if is_in_vain { Next::Close } else { Next::Answer };
        }
        // What was sent behind an abandoned wait is dropped with it, since it may rely on the wait's result.
        if self.wire.has_ended {
            return Next::Close;
        }
        // A hang-up can only be seen by reading all that comes before it, so a wait cannot outlast a full buffer.
        if !self.has_room() {
            let message = "too much was sent behind a waiting command; \
                           give the wait a connection of its own, or raise the server's --max-request";
            self.pipeline.refuse(&Error::limit(Exceeded::Size, message));
            return Next::Close;
        }
        Next::Answer
    }

    fn set_watch(&mut self, is_wanted: bool) {
        let stream = &self.wire.stream;
        if is_wanted {
            self.watch.get_or_insert_with(|| stream.with_socket(|socket| self.shared.hang_ups.watch(socket)));
        } else if let Some(watch) = self.watch.take() {
            stream.with_socket(|socket| watch.end(socket));
        }
    }

    fn may_run(&self) -> bool {
        let unsent = self.pipeline.replies.queue.pending().len();
        unsent < UNSENT_PAUSE
            || (unsent < UNSENT_MOST
                && self.pipeline.input.pending().len() >= BACKLOG_RESUME
                && self.pipeline.client.login.is_admitted())
    }

    fn has_room(&self) -> bool {
        let margin = if self.pipeline.client.login.is_admitted() { BACKLOG_MARGIN } else { 64 };
        self.pipeline.input.pending().len() < self.pipeline.request_limit().saturating_add(margin)
    }

    /// When to stop waiting for a login, or for the rest of a command.
    fn deadline(&mut self, next: Next) -> Option<Instant> {
        let config = &self.shared.config;
        if self.pipeline.client.login.is_stranger() {
            return Some(self.opened + config.request_timeout);
        }
        let (received, number) = (self.pipeline.input.pending().len(), self.pipeline.commands);
        if next != Next::Input || received == 0 {
            return None;
        }
        self.partial.take_if(|(known, _)| *known != number);
        let (_, since) = self.partial.get_or_insert_with(|| (number, Instant::now()));
        Some(*since + config.patience(received))
    }

    /// Sends as much as the socket takes now.
    fn poll_send(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        let _ = self.wire.poll_send(cx, &mut self.pipeline.replies.queue)?;
        Ok(())
    }

    /// Sends replies, and is ready once there is something new to work on.
    fn poll_progress(&mut self, cx: &mut Context<'_>, next: Next) -> Poll<io::Result<()>> {
        // Pending commands come first: one that is answered at once can share a write with the replies before it.
        if self.pipeline.awaited.iter_mut().any(|pending| pending.poll_answer(cx).is_ready()) {
            return Poll::Ready(Ok(()));
        }
        self.poll_send(cx)?;
        if next == Next::Turn && self.may_run() {
            return Poll::Ready(Ok(()));
        }
        if self.wire.has_ended || !self.has_room() {
            return Poll::Pending;
        }
        let received = self.wire.poll_receive(cx, &mut self.pipeline.input);
        if received.is_pending() {
            self.pipeline.rest();
        }
        received
    }

    async fn close(mut self) -> io::Result<()> {
        self.pipeline.awaited.clear();
        self.set_watch(false);
        let output = &mut self.pipeline.replies.queue;
        let patience = self.shared.config.patience(output.pending().len());
        timeout(patience, poll_fn(|cx| self.wire.poll_send(cx, output))).await??;
        if self.wire.has_ended || self.pipeline.client.login.is_stopping() {
            return timeout(patience, self.wire.stream.shutdown()).await?;
        }
        drop(self.pipeline);
        linger(&mut self.wire.stream).await;
        Ok(())
    }
}
