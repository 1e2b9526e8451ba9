//! One pipelined connection. Commands that callers queue while its task is busy leave in one write.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{Notify, oneshot};
use tokio::task::JoinHandle;
use tupled_net::Stream;

use super::resp::{self, Reply};

const READ_SIZE: usize = 16 << 10;
/// A buffer that one large message grew past this is given back.
const KEPT_CAPACITY: usize = 1 << 20;

/// Why a connection ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ending {
    Closed,
    Silent,
    Garbled,
}

/// Dropping it hangs up.
pub(super) struct Connection {
    /// Its place in the address's list.
    pub host: usize,
    shared: Arc<Shared>,
    task: JoinHandle<()>,
}

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    has_output: Notify,
}

#[derive(Default)]
struct Queue {
    output: Vec<u8>,
    /// In the order sent. A caller that has gone keeps its place, so no reply reaches another.
    callers: VecDeque<oneshot::Sender<Reply>>,
    /// How long the server may say nothing while it owes a reply.
    patience: Duration,
    silence: Duration,
    /// How many callers the last read woke.
    just_answered: usize,
    ending: Option<Ending>,
}

impl Queue {
    /// Whether more commands are likely to follow at once. A lone caller is never delayed.
    fn is_busy(&self) -> bool {
        self.just_answered > 1 || self.callers.len() > 1
    }
}

impl Connection {
    /// Looks for silence once in each `tick`.
    pub fn start(stream: Stream, host: usize, tick: Duration) -> Connection {
        let shared = Arc::new(Shared::default());
        let owner = Owner(shared.clone());
        let task = tokio::spawn(async move {
            let (reader, writer) = tokio::io::split(stream);
            let ending = tokio::select! {
                biased;
                never = owner.0.write(writer) => match never {},
                ending = owner.0.read(reader) => ending,
                ending = owner.0.watch(tick) => ending,
            };
            owner.0.queue.lock().ending = Some(ending);
        });
        Connection { host, shared, task }
    }

    /// The receiver gets an error if the connection ends first.
    pub fn send<'a>(
        &self,
        words: impl Iterator<Item = &'a [u8]> + Clone,
        patience: Duration,
    ) -> oneshot::Receiver<Reply> {
        let (caller, reply) = oneshot::channel();
        let mut queue = self.shared.queue.lock();
        if queue.ending.is_some() {
            return reply;
        }
        let was_empty = queue.output.is_empty();
        resp::write_command(words, &mut queue.output);
        queue.callers.push_back(caller);
        queue.patience = patience;
        drop(queue);
        if was_empty {
            self.shared.has_output.notify_one();
        }
        reply
    }

    pub fn ending(&self) -> Option<Ending> {
        self.shared.queue.lock().ending
    }

    /// How many replies are still to come; `None` once it has ended.
    pub fn owed(&self) -> Option<usize> {
        let queue = self.shared.queue.lock();
        queue.ending.is_none().then_some(queue.callers.len())
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Tells the callers when the task ends, even if its runtime was shut down.
struct Owner(Arc<Shared>);

impl Drop for Owner {
    fn drop(&mut self) {
        let mut queue = self.0.queue.lock();
        queue.ending.get_or_insert(Ending::Closed);
        queue.callers.clear();
    }
}

impl Shared {
    async fn write(&self, mut writer: impl AsyncWrite + Unpin) -> Infallible {
        let mut output = Vec::new();
        loop {
            self.has_output.notified().await;
            if self.queue.lock().is_busy() {
                // Tokio runs a woken task next, which would give each caller a write of its own.
                tokio::task::yield_now().await;
            }
            std::mem::swap(&mut output, &mut self.queue.lock().output);
            if self.write_all(&output, &mut writer).await.is_err() {
                // The reader ends the connection, since the server may have said why it hung up.
                return std::future::pending().await;
            }
            output.clear();
            output.shrink_to(KEPT_CAPACITY);
        }
    }

    async fn write_all(&self, output: &[u8], writer: &mut (impl AsyncWrite + Unpin)) -> std::io::Result<()> {
        for (position, piece) in output.chunks(64 << 10).enumerate() {
            writer.write_all(piece).await?;
            if position > 0 {
                // A large request on a slow line is not silence.
                self.queue.lock().silence = Duration::ZERO;
            }
        }
        writer.flush().await
    }

    async fn read(&self, mut reader: impl AsyncRead + Unpin) -> Ending {
        let mut input = Vec::new();
        let mut answered = Vec::new();
        loop {
            input.reserve(READ_SIZE);
            if !matches!(reader.read_buf(&mut input).await, Ok(1..)) {
                return Ending::Closed;
            }
            let mut used = 0;
            let mut queue = self.queue.lock();
            queue.silence = Duration::ZERO;
            loop {
                let Ok(found) = resp::read_reply(&input[used..]) else { return Ending::Garbled };
                let Some((reply, length)) = found else { break };
                let Some(caller) = queue.callers.pop_front() else { break };
                answered.push((caller, reply));
                used += length;
            }
            queue.just_answered = answered.len();
            let unasked = queue.callers.is_empty() && used < input.len();
            drop(queue);
            answered.drain(..).for_each(|(caller, reply)| drop(caller.send(reply)));
            if unasked {
                return Ending::Closed;
            }
            input.drain(..used);
            if input.is_empty() {
                input.shrink_to(KEPT_CAPACITY);
            }
        }
    }

    /// One timer for the connection costs far less than one for each call.
    async fn watch(&self, tick: Duration) -> Ending {
        loop {
            tokio::time::sleep(tick).await;
            let mut queue = self.queue.lock();
            queue.silence = if queue.callers.is_empty() { Duration::ZERO } else { queue.silence + tick };
            if queue.silence > queue.patience {
                return Ending::Silent;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{self, Read, Write};
    use std::pin::Pin;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    use std::task::{Context, Poll};

    use super::*;

    struct Counted(tokio::net::tcp::OwnedWriteHalf, Arc<AtomicUsize>);

    impl AsyncWrite for Counted {
        fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
            self.1.fetch_add(1, Relaxed);
            Pin::new(&mut self.0).poll_write(context, bytes)
        }

        fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
            Poll::Ready(Ok(()))
        }

        fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
            Poll::Ready(Ok(()))
        }
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn callers_that_are_answered_together_share_their_next_write() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let (reader, writer) =
            tokio::net::TcpStream::connect(listener.local_addr().unwrap()).await.unwrap().into_split();
        writer.as_ref().set_nodelay(true).unwrap();
        std::thread::spawn(move || {
            let (mut socket, _) = listener.accept().unwrap();
            let mut pings = b"*1\r\n$4\r\nPING\r\n".repeat(50);
            while socket.read_exact(&mut pings).is_ok() {
                socket.write_all(&b"+PONG\r\n".repeat(50)).unwrap();
            }
        });
        let writes = Arc::new(AtomicUsize::new(0));
        let stream = Box::new(tokio::io::join(reader, Counted(writer, writes.clone())));
        let connection = Arc::new(Connection::start(stream, 0, Duration::from_secs(60)));
        let callers = std::iter::repeat_n(connection, 50).map(|connection| {
            tokio::spawn(async move {
                for _ in 0..100 {
                    connection.send(["PING"].into_iter().map(str::as_bytes), Duration::MAX).await.unwrap().unwrap();
                }
            })
        });
        futures_util::future::try_join_all(callers).await.unwrap();
        assert!(writes.load(Relaxed) < 500, "5,000 commands took {writes:?} writes");
    }
}
