//! One client's socket: its CONNECT, and then bytes in and out until either side ends it.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use smallvec::SmallVec;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::time::{Instant, sleep_until, timeout};
use tupled_net::Stream;
use tupled_server::{Login, MqttConnection, linger};

use crate::broker::{Handle, brake};
use crate::context;
use crate::lifecycle::Arrival;
use crate::outbox::{Outbox, Round};
use crate::session::Rights;
use crate::state::State;
use crate::wire::{self, Connect, Dialect, Frame, Reason, Refusal};

/// Room for a client id, a will, a name and a password that are each as long as they can be.
const LARGEST_CONNECT: usize = 384 << 10;
/// A client that leaves this many bytes of replies unread is not read from either.
const MOST_UNREAD_REPLIES: usize = 256 << 10;
/// How long the last packets have to get out.
const FAREWELL: Duration = Duration::from_secs(5);

thread_local! {
    /// Every connection on a thread reads into this, so an idle one needs no buffer.
    static BUFFER: RefCell<Box<[u8]>> = RefCell::new(vec![0; 64 << 10].into());
}

struct Connection {
    handle: Handle,
    stream: Stream,
    key: usize,
    outbox: Arc<Outbox>,
    /// What has been read and not served, and whether that has whole packets.
    input: Vec<u8>,
    has_packets: bool,
    sending: VecDeque<Bytes>,
    is_unflushed: bool,
    /// It reads no more until this round is durable.
    braked_for: Round,
    heard_at: Instant,
}

pub(crate) async fn serve(handle: Handle, client: MqttConnection) {
    // Boxed, so that an idle connection does not keep the memory of its beginning and its end.
    let Some((mut connection, mut login, keep_alive)) = Box::pin(greet(handle, client)).await else { return };
    let (handle, key, outbox) = (connection.handle.clone(), connection.key, connection.outbox.clone());
    let refusal = tokio::select! {
        biased;
        refusal = connection.run(keep_alive) => refusal,
        refusal = follow_token(&handle, key, &outbox, &mut login) => Some(refusal),
    };
    if connection.with(|state, cx| state.disconnect(cx, key, refusal.as_ref())).is_err() {
        handle.cut_off_all();
    }
    Box::pin(connection.finish()).await;
}

async fn greet(handle: Handle, client: MqttConnection) -> Option<(Connection, Login, u16)> {
    let MqttConnection { mut stream, received: mut input, peer, mut login, patience } = client;
    let (mut dialect, outbox) = (Dialect::default(), handle.new_outbox());
    let connect = tokio::select! {
        biased;
        connect = timeout(patience, read_connect(&mut stream, &mut input, &mut dialect)) => connect.ok()??,
        () = login.stopping() => return None,
    };
    let admitted = connect.and_then(|connect| {
        let presented = connect.password.as_ref().map_or(Ok(()), |token| login.present(token));
        presented.map_err(|error| Refusal::new(Reason::BadUsernameOrPassword, error.message))?;
        let no_token = |_| Refusal::new(Reason::NotAuthorized, "this server needs a token; give it as the password");
        let (access, keep_alive) = (login.access().map_err(no_token)?.clone(), connect.keep_alive);
        let arrival = Arrival { connect, dialect, access, peer, outbox: outbox.clone() };
        Ok((handle.with(|state, cx| state.connect(cx, arrival))??, keep_alive))
    });
    match admitted {
        Ok((key, keep_alive)) => {
            input.shrink_to_fit();
            let (has_packets, sending, heard_at) = (!input.is_empty(), VecDeque::new(), Instant::now());
            let connection = Connection {
                handle,
                stream,
                key,
                outbox,
                input,
                has_packets,
                sending,
                is_unflushed: false,
                braked_for: 0,
                heard_at,
            };
            Some((connection, login, keep_alive))
        }
        Err(refusal) => {
            tracing::info!(%peer, "refused an MQTT client: {}", refusal.why.escape_debug());
            let mut reply = Vec::new();
            wire::write_connack(&mut reply, Err(&refusal), dialect);
            _ = timeout(FAREWELL, stream.write_all(&reply)).await;
            linger(&mut stream).await;
            None
        }
    }
}

/// `None` if the client hangs up first.
async fn read_connect(
    stream: &mut Stream,
    input: &mut Vec<u8>,
    dialect: &mut Dialect,
) -> Option<Result<Connect, Refusal>> {
    loop {
        let mut rest = &input[..];
        if let Some(frame) = Frame::take(&mut rest, LARGEST_CONNECT).transpose() {
            let connect = frame.and_then(|frame| Connect::read(frame, dialect));
            *input = rest.to_vec();
            return Some(connect);
        }
        input.reserve(512);
        stream.read_buf(input).await.ok().filter(|length| *length > 0)?;
    }
}

/// Keeps the session's permissions those of its token, and resolves once there is none.
async fn follow_token(handle: &Handle, key: usize, outbox: &Arc<Outbox>, login: &mut Login) -> Refusal {
    loop {
        login.changed().await;
        let access = match login.access() {
            Ok(access) => access,
            Err(error) => return error.into(),
        };
        _ = handle.with(|state, cx| {
            if state.is_linked(key, outbox) && state.sessions[key].rights.access != *access {
                state.sessions[key].rights = Rights::new(access.clone(), cx.space.name());
                state.sessions[key].save(cx);
            }
        });
    }
}

impl Connection {
    /// `None` if the broker has ended the connection already.
    fn with<T>(&self, work: impl FnOnce(&mut State, &mut context::Context<'_>) -> T) -> Result<Option<T>, Refusal> {
        self.handle.with(|state, cx| state.is_linked(self.key, &self.outbox).then(|| work(state, cx)))
    }

    /// Resolves when the connection is to end, with the reason if the client has yet to be told one.
    async fn run(&mut self, keep_alive: u16) -> Option<Refusal> {
        let silence = Duration::from_millis(1500) * keep_alive.into();
        let mut timer = pin!(sleep_until(self.heard_at + silence));
        poll_fn(|cx| {
            if let Poll::Ready(outcome) = self.poll_serve(cx) {
                return Poll::Ready(outcome);
            }
            while keep_alive > 0 && timer.as_mut().poll(cx).is_ready() {
                if self.heard_at + silence <= timer.deadline() && self.braked_for <= self.handle.durable() {
                    return Poll::Ready(Some(Refusal::new(
                        Reason::KeepAliveTimeout,
                        "nothing came within the keep-alive",
                    )));
                }
                timer.as_mut().reset((self.heard_at + silence).max(Instant::now() + silence / 16));
            }
            Poll::Pending
        })
        .await
    }

    /// Serves one turn of packets, and then lets other connections run, so that subscribers keep pace with a publisher.
    fn poll_serve(&mut self, cx: &mut Context<'_>) -> Poll<Option<Refusal>> {
        let is_blocked = |this: &Connection| {
            this.braked_for > this.handle.durable() || this.outbox.tally().replies >= MOST_UNREAD_REPLIES
        };
        let was_blocked = is_blocked(self);
        let received = if was_blocked { Poll::Pending } else { self.poll_receive(cx) };
        match received {
            Poll::Ready(Err(ending)) => return Poll::Ready(ending),
            Poll::Ready(Ok(())) => cx.waker().wake_by_ref(),
            Poll::Pending => {}
        }
        match self.poll_send(cx) {
            Poll::Ready(Ok(())) | Poll::Pending if !self.outbox.is_closed(cx.waker()) => {
                if was_blocked && !is_blocked(self) {
                    cx.waker().wake_by_ref();
                }
                Poll::Pending
            }
            _ => Poll::Ready(None),
        }
    }

    fn poll_receive(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Option<Refusal>>> {
        BUFFER.with_borrow_mut(|buffer| {
            let mut fresh = ReadBuf::new(buffer);
            if !self.has_packets {
                let outcome = ready!(Pin::new(&mut self.stream).poll_read(cx, &mut fresh));
                if outcome.is_err() || fresh.filled().is_empty() {
                    return Poll::Ready(Err(None));
                }
            }
            let (is_in_place, mut input) = (self.input.is_empty(), std::mem::take(&mut self.input));
            if !is_in_place {
                input.extend_from_slice(fresh.filled());
            }
            let mut rest = if is_in_place { fresh.filled() } else { &input[..] };
            let length = rest.len();
            let turn = self.with(|state, cx| (state.receive(cx, self.key, &mut rest), brake(cx, &self.outbox)));
            (self.has_packets, self.braked_for) = turn?.ok_or(None)?;
            if rest.len() < length {
                self.heard_at = Instant::now();
            }
            self.input = if is_in_place || rest.len() < length { rest.to_vec() } else { input };
            Poll::Ready(Ok(()))
        })
    }

    /// Ready once all that the outbox had has been sent.
    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        loop {
            while !self.sending.is_empty() {
                let slices =
                    SmallVec::<[_; 32]>::from_iter(self.sending.iter().take(32).map(|bytes| IoSlice::new(bytes)));
                let mut sent = match &slices[..] {
                    [only] => ready!(Pin::new(&mut self.stream).poll_write(cx, only))?,
                    several => ready!(Pin::new(&mut self.stream).poll_write_vectored(cx, several))?,
                };
                drop(slices);
                if sent == 0 {
                    return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
                }
                while let Some(whole) = self.sending.pop_front_if(|bytes| bytes.len() <= sent) {
                    sent -= whole.len();
                }
                self.sending.iter_mut().take(1).for_each(|bytes| bytes.advance(sent));
                self.is_unflushed = true;
            }
            if self.is_unflushed {
                ready!(Pin::new(&mut self.stream).poll_flush(cx))?;
                self.is_unflushed = false;
            }
            let status = self.outbox.take(|| self.handle.durable(), &mut self.sending, cx.waker());
            if status.has_more {
                _ = self.with(|state, cx| state.feed(cx, self.key));
            }
            if self.sending.is_empty() {
                return if status.is_empty { Poll::Ready(Ok(())) } else { Poll::Pending };
            }
        }
    }

    async fn finish(mut self) {
        if let Ok(Ok(())) = timeout(FAREWELL, poll_fn(|cx| self.poll_send(cx))).await {
            linger(&mut self.stream).await;
        }
    }
}
