//! A frame is its length (4 bytes) and one value.

use std::io;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, ReadHalf, WriteHalf};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::timeout;

use crate::wire::Wire;

/// Time limits apply to each piece, so that a large frame may take as long as it needs while it moves.
const PIECE: usize = 256 << 10;

/// The longest frame from someone who has not proved to be a node.
const STRANGER_FRAME: usize = 4 << 10;

pub(super) trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

type Stream = Box<dyn Duplex>;

pub(crate) struct Connection {
    pub reader: Reader,
    pub writer: Writer,
}

pub(crate) struct Reader {
    pub(super) stream: BufReader<ReadHalf<Stream>>,
    pub(super) is_trusted: bool,
    /// How long the other end may send nothing.
    pub silence: Duration,
}

pub(crate) struct Writer {
    stream: WriteHalf<Stream>,
    silence: Duration,
}

impl Connection {
    pub(super) fn new(stream: impl Duplex + 'static, silence: Duration) -> Connection {
        let (read, write) = tokio::io::split(Box::new(stream) as Stream);
        let reader = Reader { stream: BufReader::with_capacity(32 << 10, read), is_trusted: false, silence };
        Connection { reader, writer: Writer { stream: write, silence } }
    }

    pub async fn send(&mut self, value: &impl Wire) -> io::Result<()> {
        let mut bytes = Vec::new();
        push_frame(&mut bytes, value)?;
        self.writer.write(&bytes).await
    }

    pub async fn receive<T: Wire>(&mut self) -> io::Result<T> {
        self.reader.receive().await
    }
}

impl Reader {
    /// For a stream on which nothing is expected: false once the other end has closed it.
    pub(super) fn is_quiet(&mut self) -> bool {
        self.stream.fill_buf().now_or_never().is_none()
    }

    pub async fn receive<T: Wire>(&mut self) -> io::Result<T> {
        let length = timeout(self.silence, self.stream.read_u32_le()).await?? as usize;
        if length > STRANGER_FRAME && !self.is_trusted {
            return Err(io::Error::other("the greeting is too long"));
        }
        // It grows only as bytes arrive, so a false length reserves no memory.
        let mut frame = Vec::with_capacity(length.min(PIECE));
        while frame.len() < length {
            frame.reserve((length - frame.len()).min(PIECE));
            let mut rest = (&mut self.stream).take((length - frame.len()) as u64);
            if timeout(self.silence, rest.read_buf(&mut frame)).await?? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        T::decode(&frame).map_err(io::Error::other)
    }
}

impl Writer {
    pub(super) async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        for piece in bytes.chunks(PIECE) {
            timeout(self.silence, self.stream.write_all(piece)).await??;
        }
        timeout(self.silence, self.stream.flush()).await?
    }
}

fn push_frame(out: &mut Vec<u8>, value: &impl Wire) -> io::Result<()> {
    let start = out.len();
    out.extend_from_slice(&[0; 4]);
    value.put(out);
    let length = u32::try_from(out.len() - start - 4).map_err(|_| io::Error::other("a message is over 4 GiB"))?;
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
    Ok(())
}

/// Sends what is queued, many frames to a write, and `idle` whenever the other end might otherwise give up.
pub(crate) async fn send_all<T: Wire>(mut writer: Writer, mut queue: UnboundedReceiver<T>, idle: T) -> io::Result<()> {
    // The two ends may have different limits, and none is below 2 s.
    const KEEP_ALIVE: Duration = Duration::from_millis(400);
    loop {
        let mut bytes = Vec::new();
        match timeout(KEEP_ALIVE, queue.recv()).await {
            Ok(Some(value)) => push_frame(&mut bytes, &value)?,
            Ok(None) => return Ok(()),
            Err(_) => push_frame(&mut bytes, &idle)?,
        }
        // Others that are ready to run may have something to add.
        tokio::task::yield_now().await;
        while bytes.len() < PIECE
            && let Ok(value) = queue.try_recv()
        {
            push_frame(&mut bytes, &value)?;
        }
        writer.write(&bytes).await?;
    }
}
