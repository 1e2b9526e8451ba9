//! One worker process, from the server's side.

use std::io;
use std::os::fd::OwnedFd;
use std::pin::pin;
use std::process::Stdio;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::process::{Child, Command};
use tokio::time::{sleep_until, timeout};
use tupled_model::error::{Code, Error};
use tupled_model::time::Time;

use crate::before_main;
use crate::config::{Config, WORKER_COMMAND};
use crate::memory::{Share, resident};
use crate::message::{self, Answer, Order};
use crate::position::Position;
use crate::refusals::too_much;
use crate::worker::OUT_OF_MEMORY;

/// How long a task has to stop by itself, which spares the index, before its process is killed.
const GRACE: Duration = Duration::from_millis(500);

const MEASURE_EVERY: Duration = Duration::from_millis(20);

pub type Response = (Answer, Vec<String>);

/// What a worker has of one space.
#[derive(Clone, Copy)]
pub struct Followed {
    pub position: Position,
    pub size: usize,
    /// When a graph last moved to another space.
    pub departure: Option<Time>,
}

/// Dropping it kills the process.
pub struct Worker {
    child: Child,
    gauge: Gauge,
    /// What to raise if a task needs too much memory.
    memory_setting: String,
    input: OwnedWriteHalf,
    output: BufReader<OwnedReadHalf>,
    /// False from the start of an exchange until its end, so one that is cut short leaves the worker unfit.
    pub fit: bool,
    pub spaces: HashMap<String, Followed>,
    pub largest_size: usize,
    pub used_at: Instant,
}

struct Gauge {
    process: u32,
    share: Share,
    due: Instant,
}

impl Gauge {
    /// Returns once the process has more memory than it may.
    async fn overflow(&mut self) -> Error {
        loop {
            sleep_until(self.due.into()).await;
            if !self.measure() {
                return too_much(
                    "with the index of the graphs, it needs more memory than the spaces leave; simplify it, or raise the server's --max-memory",
                );
            }
        }
    }

    fn measure(&mut self) -> bool {
        self.due = Instant::now() + MEASURE_EVERY;
        resident(self.process).is_none_or(|bytes| self.share.resize(bytes))
    }
}

impl Worker {
    pub fn start(config: &Config, share: Share) -> Result<Worker, Error> {
        let mut command = Command::new(&config.program);
        // Its own group keeps a Ctrl-C from ending it while the server is still finishing requests.
        command.arg0("tupled").arg(WORKER_COMMAND).process_group(0).kill_on_drop(true);
        if config.embedded {
            before_main::require_in_program()?;
            command.env(before_main::VARIABLE, std::process::id().to_string());
        }
        let (child, socket) = spawn(command)
            .map_err(|fault| Error::new(Code::TryAgain, format!("a process for RDF cannot be started: {fault}")))?;
        let (output, input) = socket.into_split();
        let (output, spaces) = (BufReader::with_capacity(64 << 10, output), HashMap::default());
        let gauge = Gauge { process: child.id().unwrap_or_default(), share, due: Instant::now() + MEASURE_EVERY };
        let memory_setting = config.setting("--query-memory");
        Ok(Worker {
            child,
            gauge,
            memory_setting,
            input,
            output,
            fit: true,
            spaces,
            largest_size: 0,
            used_at: Instant::now(),
        })
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// Says whether an idle worker may keep its memory.
    pub fn measure(&mut self) -> bool {
        self.gauge.measure()
    }

    pub fn size(&self) -> usize {
        self.spaces.values().map(|followed| followed.size).sum()
    }

    /// Sends an order and waits for its answer. If `interruption` comes first, the task is stopped and gives that error.
    pub async fn ask(
        &mut self,
        order: &Order,
        texts: &[impl AsRef<str>],
        interruption: impl Future<Output = Error>,
    ) -> Result<Response, Error> {
        self.fit = false;
        let (mut answer, texts) = match self.exchange(message::encode(order, texts), interruption).await {
            Ok(response) => response?,
            Err(_) => return Err(self.cause_of_death().await),
        };
        match answer.refusal.take().map(|(code, message)| (Code::from_name(&code), message)) {
            Some((Some(Code::Limit), message)) => Err(too_much(message)),
            Some((code, message)) => Err(Error::new(code.unwrap_or(Code::Invalid), message)),
            None => Ok((answer, texts)),
        }
    }

    async fn exchange(
        &mut self,
        frame: Vec<u8>,
        interruption: impl Future<Output = Error>,
    ) -> io::Result<Result<Response, Error>> {
        self.input.write_all(&frame).await?;
        drop(frame);
        let mut response = pin!(receive(&mut self.output));
        let reason = tokio::select! {
            biased;
            response = &mut response => {
                self.fit = response.is_ok();
                return response.map(Ok);
            }
            reason = interruption => reason,
            // Stopping the task would not give its memory back, so the worker is left unfit.
            reason = self.gauge.overflow() => return Ok(Err(reason)),
        };
        self.input.write_all(&message::encode(&Order::Stop, &[""; 0])).await?;
        self.fit = matches!(timeout(GRACE, response).await, Ok(Ok(_)));
        Ok(Err(reason))
    }

    async fn cause_of_death(&mut self) -> Error {
        use std::os::unix::process::ExitStatusExt;

        use rustix::process::Signal;
        let status = timeout(4 * GRACE, self.child.wait()).await.ok().and_then(Result::ok);
        let overflowed = [Signal::ABORT, Signal::SEGV, Signal::BUS].map(|signal| Some(signal.as_raw()));
        match status {
            Some(status) if status.code() == Some(OUT_OF_MEMORY.into()) => too_much(format!(
                "it needs more memory than one query or document may use; simplify it, or raise {}",
                self.memory_setting
            )),
            Some(status) if overflowed.contains(&status.signal()) => {
                too_much("it nests too deeply, or has too many parts in a row, to be processed; simplify it")
            }
            status => {
                tracing::warn!("an RDF worker ended unexpectedly: {status:?}");
                Error::new(Code::TryAgain, "the process that handles RDF ended, and nothing was changed; try again")
            }
        }
    }
}

/// Its standard input is a socket that also carries its answers. A host program's libraries may print as they are loaded,
/// and on standard output that would be taken for the length of a frame.
fn spawn(mut command: Command) -> io::Result<(Child, UnixStream)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    let ours = UnixStream::from_std(ours)?;
    Ok((command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?, ours))
}

async fn receive(output: &mut BufReader<OwnedReadHalf>) -> io::Result<Response> {
    let mut frame = vec![0; output.read_u64().await? as usize];
    output.read_exact(&mut frame).await?;
    let (answer, texts) = message::decode(&frame).ok_or(io::ErrorKind::InvalidData)?;
    Ok((answer, texts.into_iter().map(String::from).collect()))
}
