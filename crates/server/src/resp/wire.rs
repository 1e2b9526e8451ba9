//! Moves bytes between a connection's socket and its two queues.

use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncReadExt, AsyncWrite};

use crate::hang_ups;
use crate::stream::Stream;

const SMALLEST_READ: usize = 512;
/// A queue grows to this as a busy client fills it. It is larger only while it holds more.
const LARGEST_KEPT: usize = 64 << 10;
/// While its connection sleeps, a queue keeps no more than this.
const LARGEST_IDLE: usize = 8 << 10;

/// Bytes that are appended at one end and consumed from the other, and are always contiguous.
#[derive(Default)]
pub(super) struct Queue {
    pub bytes: Vec<u8>,
    consumed: usize,
    /// How full it was when last consumed from, which is the best guess at the room that it will need next.
    last_length: usize,
}

impl Queue {
    pub fn new(bytes: Vec<u8>) -> Queue {
        Queue { bytes, consumed: 0, last_length: 0 }
    }

    #[inline]
    pub fn pending(&self) -> &[u8] {
        &self.bytes[self.consumed..]
    }

    #[inline]
    pub fn consume(&mut self, length: usize) {
        self.consumed += length;
    }

    /// Frees a large buffer that holds little.
    pub fn release(&mut self) {
        if self.bytes.capacity() > LARGEST_IDLE && self.pending().len() <= LARGEST_IDLE {
            (self.bytes, self.consumed) = (self.pending().to_vec(), 0);
        }
    }

    /// Makes room in one step, so that a busy client pays next to nothing for [`Queue::release`].
    #[inline]
    pub fn reclaim(&mut self) {
        let wanted = (self.last_length + SMALLEST_READ).min(2 * LARGEST_KEPT);
        self.bytes.reserve(wanted.saturating_sub(self.bytes.len()));
    }

    /// Drops what has been consumed, moving the rest only when that costs no more than it frees.
    fn tidy(&mut self) {
        if self.consumed > 0 && self.consumed >= self.pending().len() {
            self.last_length = self.bytes.len();
            self.bytes.drain(..self.consumed);
            self.consumed = 0;
            if self.bytes.capacity() > 2 * LARGEST_KEPT.max(self.bytes.len()) {
                self.bytes.shrink_to(LARGEST_KEPT);
            }
        }
    }
}

pub(super) struct Wire {
    pub stream: Stream,
    /// The client will send no more. It may still be reading.
    pub has_ended: bool,
    unflushed: bool,
    filled_last_read: bool,
}

impl Wire {
    pub fn new(stream: Stream) -> Wire {
        Wire { stream, has_ended: false, unflushed: false, filled_last_read: false }
    }

    /// Whether the client has closed its end, even behind commands that have not been run.
    pub fn is_closed(&self) -> bool {
        self.has_ended || self.stream.with_socket(hang_ups::is_closed)
    }

    /// Ready once all of `output` has gone.
    pub fn poll_send(&mut self, cx: &mut Context<'_>, output: &mut Queue) -> Poll<io::Result<()>> {
        while !output.pending().is_empty() {
            match ready!(Pin::new(&mut self.stream).poll_write(cx, output.pending()))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                sent => output.consume(sent),
            }
            output.tidy();
            self.unflushed = true;
        }
        if self.unflushed {
            ready!(Pin::new(&mut self.stream).poll_flush(cx))?;
            self.unflushed = false;
        }
        Poll::Ready(Ok(()))
    }

    /// Ready once more has arrived, or the client has ended.
    pub fn poll_receive(&mut self, cx: &mut Context<'_>, input: &mut Queue) -> Poll<io::Result<()>> {
        input.tidy();
        input.reclaim();
        let bytes = &mut input.bytes;
        let wanted = if self.filled_last_read { (2 * bytes.capacity()).min(LARGEST_KEPT) } else { SMALLEST_READ };
        bytes.reserve(wanted.max(SMALLEST_READ));
        self.filled_last_read = false;
        self.has_ended = ready!(pin!(self.stream.read_buf(bytes)).poll(cx))? == 0;
        self.filled_last_read = bytes.len() == bytes.capacity();
        Poll::Ready(Ok(()))
    }
}
