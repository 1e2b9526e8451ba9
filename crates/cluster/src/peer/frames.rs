//! A stream between nodes, on which each frame is one value.

use std::io;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::timeout;
use tupled_net::Stream;
use tupled_net::frames::{Frames, Reader, Writer};

use crate::wire::Wire;

/// The longest frame from someone who has not proved to be a node.
const STRANGER_FRAME: usize = 4 << 10;

pub(crate) struct Connection {
    pub reader: Reader,
    pub writer: Writer,
}

impl Connection {
    pub fn new(stream: Stream, silence: Duration) -> Connection {
        let Frames { reader, writer } = Frames::new(stream, STRANGER_FRAME, silence);
        Connection { reader, writer }
    }

    pub async fn send(&mut self, value: &impl Wire) -> io::Result<()> {
        self.writer.send(&value.encode()).await
    }

    pub async fn receive<T: Wire>(&mut self) -> io::Result<T> {
        receive(&mut self.reader).await
    }
}

pub(crate) async fn receive<T: Wire>(reader: &mut Reader) -> io::Result<T> {
    T::decode(&reader.receive().await?).map_err(io::Error::other)
}

/// Sends what is queued, many frames to a write, and `idle` whenever the other end might otherwise give up.
pub(crate) async fn send_all<T: Wire>(mut writer: Writer, mut queue: UnboundedReceiver<T>, idle: T) -> io::Result<()> {
    // The two ends may have different limits, and none is below 2 s.
    const KEEP_ALIVE: Duration = Duration::from_millis(400);
    loop {
        match timeout(KEEP_ALIVE, queue.recv()).await {
            Ok(Some(value)) => writer.push(&value.encode())?,
            Ok(None) => return Ok(()),
            Err(_) => writer.push(&idle.encode())?,
        }
        // Others that are ready to run may have something to add.
        tokio::task::yield_now().await;
        while !writer.is_full()
            && let Ok(value) = queue.try_recv()
        {
            writer.push(&value.encode())?;
        }
        writer.flush().await?;
    }
}
