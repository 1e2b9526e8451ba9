//! A client's connection: plain, with TLS, or inside a WebSocket.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use parking_lot::MappedMutexGuard;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::server::TlsStream;
use tupled_net::Transport;

const LINGER_SILENCE: Duration = Duration::from_secs(1);
const LINGER_AT_MOST: Duration = Duration::from_secs(15);

pub(crate) enum Stream {
    Plain(TcpStream),
    Tls(Box<TlsStream<TcpStream>>),
    Tunnel(Box<dyn Transport + Sync>, Box<dyn Carrier>),
}

/// What a tunnel runs through.
pub(crate) trait Carrier: Send + Sync {
    fn stream(&self) -> MappedMutexGuard<'_, Stream>;
}

impl Stream {
    pub fn with_socket<T>(&self, work: impl FnOnce(&TcpStream) -> T) -> T {
        match self {
            Stream::Plain(socket) => work(socket),
            Stream::Tls(stream) => work(stream.get_ref().0),
            Stream::Tunnel(_, carrier) => carrier.stream().with_socket(work),
        }
    }
}

/// Ends a connection on which the client may still be sending. Closing with unread input would send a reset,
/// which can destroy the last reply before the client has read it.
pub async fn linger(stream: &mut (impl AsyncRead + AsyncWrite + Unpin)) {
    let drain = async {
        let _ = stream.shutdown().await;
        let mut discarded = vec![0; 16 << 10];
        while let Ok(Ok(1..)) = timeout(LINGER_SILENCE, stream.read(&mut discarded)).await {}
    };
    let _ = timeout(LINGER_AT_MOST, drain).await;
}

macro_rules! either {
    ($self:ident.$method:ident($($argument:expr),*)) => {
        match $self.get_mut() {
            Stream::Plain(stream) => Pin::new(stream).$method($($argument),*),
            Stream::Tls(stream) => Pin::new(&mut **stream).$method($($argument),*),
            Stream::Tunnel(stream, _) => Pin::new(stream).$method($($argument),*),
        }
    };
}

impl AsyncRead for Stream {
    #[inline]
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        match either!(self.poll_read(cx, buffer)) {
            // Many clients close without telling TLS. Both protocols frame their requests, so a cut one never runs.
            Poll::Ready(Err(fault)) if fault.kind() == io::ErrorKind::UnexpectedEof => Poll::Ready(Ok(())),
            other => other,
        }
    }
}

impl AsyncWrite for Stream {
    #[inline]
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        either!(self.poll_write(cx, bytes))
    }

    fn poll_write_vectored(self: Pin<&mut Self>, cx: &mut Context<'_>, parts: &[IoSlice]) -> Poll<io::Result<usize>> {
        either!(self.poll_write_vectored(cx, parts))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    #[inline]
    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        either!(self.poll_flush(cx))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        either!(self.poll_shutdown(cx))
    }
}
