//! Messages on a stream, each after its length in four bytes.
//!
//! Time limits apply to each read and write, so a large frame may take as long as it needs while it moves.

use std::io;
use std::time::Duration;

use bytes::BytesMut;
use futures_util::FutureExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::time::timeout;
use tokio_util::codec::{Decoder, Encoder, LengthDelimitedCodec};

use crate::address::Stream;

const READ_SIZE: usize = 32 << 10;
/// A buffer that has held more than this is given back.
const KEPT_CAPACITY: usize = 1 << 20;

pub struct Frames {
    pub reader: Reader,
    pub writer: Writer,
}

pub struct Reader {
    stream: ReadHalf<Stream>,
    codec: LengthDelimitedCodec,
    buffer: BytesMut,
    /// How long the other end may send nothing.
    pub silence: Duration,
}

pub struct Writer {
    stream: WriteHalf<Stream>,
    codec: LengthDelimitedCodec,
    buffer: BytesMut,
    /// How long the other end may take nothing.
    pub silence: Duration,
}

impl Frames {
    /// `largest` bounds the frames that are received.
    pub fn new(stream: Stream, largest: usize, silence: Duration) -> Frames {
        let (read, write) = tokio::io::split(stream);
        let codec = |largest| LengthDelimitedCodec::builder().max_frame_length(largest).new_codec();
        Frames {
            reader: Reader { stream: read, codec: codec(largest), buffer: BytesMut::new(), silence },
            writer: Writer { stream: write, codec: codec(usize::MAX), buffer: BytesMut::new(), silence },
        }
    }
}

impl Reader {
    /// Changes the size of the largest frame.
    pub fn allow(&mut self, largest: usize) {
        self.codec.set_max_frame_length(largest);
    }

    /// A frame that is too large gives `InvalidData`, and silence `TimedOut`.
    pub async fn receive(&mut self) -> io::Result<BytesMut> {
        loop {
            if let Some(frame) = self.codec.decode(&mut self.buffer)? {
                if frame.len() > KEPT_CAPACITY {
                    self.buffer = BytesMut::from(&*self.buffer);
                }
                return Ok(frame);
            }
            self.buffer.reserve(READ_SIZE.saturating_sub(self.buffer.len()));
            if timeout(self.silence, self.stream.read_buf(&mut self.buffer)).await?? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }

    /// For a stream on which nothing is expected: false once the other end has closed it.
    pub fn is_quiet(&mut self) -> bool {
        self.buffer.is_empty() && self.stream.read_buf(&mut self.buffer).now_or_never().is_none()
    }
}

impl Writer {
    /// Adds a frame to those that the next flush sends.
    pub fn push(&mut self, frame: &[u8]) -> io::Result<()> {
        self.codec.encode(frame, &mut self.buffer)
    }

    /// Whether enough has been pushed to be worth a flush, though more is ready.
    pub fn is_full(&self) -> bool {
        self.buffer.len() >= KEPT_CAPACITY / 4
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        let is_large = self.buffer.len() > KEPT_CAPACITY;
        while !self.buffer.is_empty() {
            if timeout(self.silence, self.stream.write_buf(&mut self.buffer)).await?? == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
        }
        if is_large {
            self.buffer = BytesMut::new();
        }
        timeout(self.silence, self.stream.flush()).await?
    }

    pub async fn send(&mut self, frame: &[u8]) -> io::Result<()> {
        self.push(frame)?;
        self.flush().await
    }

    pub async fn close(&mut self) -> io::Result<()> {
        self.flush().await?;
        self.stream.shutdown().await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn frames_arrive_whole_up_to_the_limit_and_silence_is_noticed() {
        let (one, other) = tokio::io::duplex(1000);
        let [mut one, mut other] = [one, other].map(|end| Frames::new(Box::new(end), 2 << 20, Duration::MAX));
        other.reader.silence = Duration::from_millis(1);
        assert_eq!(other.reader.receive().await.unwrap_err().kind(), io::ErrorKind::TimedOut);
        assert!(other.reader.is_quiet());

        other.reader.silence = Duration::MAX;
        let lengths = [0, 5, 2 << 20, 7];
        for length in lengths.into_iter().chain([(2 << 20) + 1]) {
            one.writer.push(&vec![length as u8; length]).unwrap();
        }
        tokio::spawn(async move { one.writer.flush().await });
        for length in lengths {
            assert!(other.reader.receive().await.unwrap() == vec![length as u8; length]);
        }
        assert_eq!(other.reader.receive().await.unwrap_err().kind(), io::ErrorKind::InvalidData);
    }
}
