//! Runs hyper on one connection.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use bytes::{Buf, BytesMut};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};

use tokio::sync::oneshot;
use tokio::time::{Sleep, sleep, timeout};

use crate::hang_ups::{self, HangUps, Watch};
use crate::permit::ConnectionPermit;
use crate::shared::Shared;
use crate::sniff::Opening;
use crate::stream::{Carrier, Stream, linger};

const LARGEST_HEAD: usize = 128 << 10;
/// hyper doubles its buffer whenever a read fills it, and keeps that while the connection is idle.
const LARGEST_READ: usize = (16 << 10) - 1;
const LARGEST_READ_AHEAD: usize = 1 << 20;

pub(crate) async fn serve(
    opening: Opening,
    shared: &Shared,
    router: &Router,
    peer: SocketAddr,
    id: u64,
    permit: ConnectionPermit,
) -> io::Result<()> {
    let ahead = BytesMut::from(&opening.received[..]);
    let (stream, patience, admitted) = (opening.stream, shared.config.request_timeout, shared.config.auth.is_none());
    let mut socket = Socket(Arc::new(Mutex::new(Inner {
        stream,
        id,
        ahead,
        waits: 0,
        admitted,
        patience,
        stalled: None,
        tunnel: None,
        _permit: permit,
    })));
    let router = TowerToHyperService::new(router.clone());
    let handle = socket.clone();
    let service = service_fn(move |mut request: hyper::Request<Incoming>| {
        request.extensions_mut().insert(ConnectInfo(peer));
        request.extensions_mut().insert(handle.clone());
        router.call(request)
    });
    let served = {
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(shared.config.request_timeout)
                .max_buf_size(LARGEST_HEAD)
                .serve_connection(TokioIo::new(socket.clone()), service)
                .with_upgrades()
        );
        tokio::select! {
            biased;
            served = connection.as_mut() => served,
            () = poll_fn(|cx| socket.poll_hang_up(cx)) => return Ok(()),
            () = socket.outstay(shared) => {
                connection.as_mut().graceful_shutdown();
                return connection.await.map_err(io::Error::other);
            }
        }
    };
    let tunnel = socket.0.lock().tunnel.take();
    if let Some(tunnel) = tunnel.filter(|_| served.is_ok()) {
        _ = tunnel.await;
        return Ok(());
    }
    // After an upgrade the socket is someone else's.
    if Arc::strong_count(&socket.0) == 1 {
        linger(&mut socket).await;
    }
    served.map_err(io::Error::other)
}

/// The stream, shared between hyper and the watch for a hang-up.
///
/// hyper notices a hang-up only when nothing has been sent behind the request, and a waiter that outlives its client
/// would swallow an entry.
#[derive(Clone)]
pub struct Socket(Arc<Mutex<Inner>>);

struct Inner {
    stream: Stream,
    id: u64,
    /// Read from the stream, and not yet by hyper.
    ahead: BytesMut,
    waits: usize,
    /// A request on it has given a token, or none is needed.
    admitted: bool,
    patience: Duration,
    /// Runs while the client reads nothing of what waits for it.
    stalled: Option<Pin<Box<Sleep>>>,
    /// Ends with the protocol that the connection was upgraded to.
    tunnel: Option<oneshot::Receiver<()>>,
    _permit: ConnectionPermit,
}

impl Inner {
    /// Gives up on a client that has stopped reading, which would otherwise keep its permit for ever.
    fn unless_stalled<T>(
        &mut self,
        cx: &mut Context<'_>,
        write: impl FnOnce(Pin<&mut Stream>, &mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        let written = write(Pin::new(&mut self.stream), cx);
        if written.is_ready() {
            self.stalled = None;
            return written;
        }
        let stalled = self.stalled.get_or_insert_with(|| Box::pin(sleep(self.patience)));
        stalled.as_mut().poll(cx).map(|()| Err(io::ErrorKind::TimedOut.into()))
    }
}

/// While it lives, a hang-up ends the connection at once.
pub(super) struct Waiting<'a> {
    socket: &'a Socket,
    watch: Option<Watch>,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let mut inner = self.socket.0.lock();
        inner.waits -= 1;
        if let Some(watch) = self.watch.take() {
            inner.stream.with_socket(|socket| watch.end(socket));
        }
    }
}

impl Socket {
    pub(super) fn admit(&self) {
        self.0.lock().admitted = true;
    }

    /// A stopping server lets the connection's replies get out for as long as this is held, even after an upgrade.
    pub(super) fn hold(&self) -> impl Send + use<> {
        let (held, tunnel) = oneshot::channel();
        self.0.lock().tunnel = Some(tunnel);
        held
    }

    pub(super) fn id(&self) -> u64 {
        self.0.lock().id
    }

    /// Whether the client has hung up, so that a reply would reach nobody.
    pub fn is_closed(&self) -> bool {
        self.stream().with_socket(hang_ups::is_closed)
    }

    /// Resolves when the connection should end after its current request.
    async fn outstay(&self, shared: &Shared) {
        let early = timeout(shared.config.request_timeout, shared.stopping()).await;
        let admitted = self.0.lock().admitted;
        if early.is_err() && admitted {
            shared.stopping().await;
        }
    }

    pub(super) fn begin_wait(&self, hang_ups: Option<&Arc<HangUps>>) -> Waiting<'_> {
        let mut inner = self.0.lock();
        inner.waits += 1;
        let watch = hang_ups.map(|hang_ups| inner.stream.with_socket(|socket| hang_ups.watch(socket)));
        Waiting { socket: self, watch }
    }

    /// Handlers run within the connection's own poll, just before this one, so a new wait needs no wake-up.
    fn poll_hang_up(&self, cx: &mut Context<'_>) -> Poll<()> {
        let Inner { stream, ahead, waits: 1.., .. } = &mut *self.0.lock() else { return Poll::Pending };
        match pin!(stream.read_buf(ahead)).poll(cx) {
            Poll::Pending => return Poll::Pending,
            Poll::Ready(Ok(1..)) => cx.waker().wake_by_ref(),
            Poll::Ready(_) => return Poll::Ready(()),
        }
        if ahead.len() > LARGEST_READ_AHEAD { Poll::Ready(()) } else { Poll::Pending }
    }
}

impl Carrier for Socket {
    fn stream(&self) -> MappedMutexGuard<'_, Stream> {
        MutexGuard::map(self.0.lock(), |inner| &mut inner.stream)
    }
}

impl AsyncRead for Socket {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let Inner { stream, ahead, .. } = &mut *self.0.lock();
        if ahead.is_empty() {
            return Pin::new(&mut stream.take(LARGEST_READ as u64)).poll_read(cx, buffer);
        }
        let length = ahead.len().min(buffer.remaining()).min(LARGEST_READ);
        buffer.put_slice(&ahead[..length]);
        ahead.advance(length);
        if ahead.is_empty() {
            *ahead = BytesMut::new();
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.0.lock().unless_stalled(cx, |stream, cx| stream.poll_write(cx, bytes))
    }

    fn poll_write_vectored(self: Pin<&mut Self>, cx: &mut Context<'_>, parts: &[IoSlice]) -> Poll<io::Result<usize>> {
        self.0.lock().unless_stalled(cx, |stream, cx| stream.poll_write_vectored(cx, parts))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0.lock().stream).poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0.lock().stream).poll_shutdown(cx)
    }
}
