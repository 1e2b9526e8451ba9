//! A job's command, from its start to the end of all that it started.

use std::cell::Cell;
use std::ffi::OsString;
use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Resource, Rlimit, Signal, WaitId, WaitIdOptions, setrlimit, setsid, waitid};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::guard::Guard;
use super::relay::{Relay, Stream};
use super::session::Session;
use crate::failure::{Failure, Outcome};

/// Even with every byte escaped, a result of this size fits in one request.
pub const LONGEST_OUTPUT: usize = 8 << 20;
/// How long what the command left running, such as a filter on its output, has to finish that output.
pub const OUTPUT_GRACE: Duration = Duration::from_secs(10);
/// The same for standard error, counted from the end of standard output.
const ERROR_GRACE: Duration = Duration::from_secs(1);
const LONGEST_COMPLAINT: usize = 2000;
/// Between SIGTERM and SIGKILL.
const STOP_GRACE: Duration = Duration::from_millis(400);
const STOP_POLL: Duration = Duration::from_millis(20);

/// What is the same for every run of the command.
pub struct Launcher<'a> {
    pub words: &'a [OsString],
    /// What lets a command reach the space as the worker does.
    pub environment: Vec<(&'static str, String)>,
    /// Whether standard output is passed on, as well as being kept.
    pub relays: bool,
    pub is_alone: bool,
    pub file_limit: Rlimit,
    pub guard: Guard,
}

pub struct Process<'a> {
    launcher: &'a Launcher<'a>,
    /// It is reaped last of all, so that the session's id cannot pass to a stranger while it is still signalled.
    child: Child,
    id: Pid,
    started: Instant,
    stderr: Relay,
}

pub struct Printed {
    /// Up to [`LONGEST_OUTPUT`] of it.
    pub output: Vec<u8>,
    /// Of all that was printed.
    pub length: u64,
    /// The end of standard error.
    pub complaint: String,
    /// Standard output was still open when its grace ran out.
    pub is_cut_off: bool,
}

pub struct Ended {
    pub status: ExitStatus,
    pub left_some_running: bool,
}

impl Launcher<'_> {
    /// A variable with no value is removed, since this worker may itself be a job's command.
    pub fn start(
        &self,
        environment: impl Iterator<Item = (&'static str, Option<OsString>)>,
    ) -> io::Result<Process<'_>> {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).envs(self.environment.iter().cloned());
        for (name, value) in environment {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        set_apart(&mut command, self.file_limit);
        let started = Instant::now();
        let child = command.spawn()?;
        let id = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)).ok_or(io::ErrorKind::InvalidData)?;
        let process = Process { launcher: self, child, id, started, stderr: Relay::new(Stream::Error, self.is_alone) };
        self.guard.watch(process.session());
        Ok(process)
    }
}

/// A session of its own has no terminal, so a command that asks for a password fails, where the system would stop it
/// for ever.
#[expect(unsafe_code)]
fn set_apart(command: &mut Command, file_limit: Rlimit) {
    let prepare = move || {
        setsid()?;
        // This covers the moment before the guard hears of it.
        #[cfg(target_os = "linux")]
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
        Ok(setrlimit(Resource::Nofile, file_limit)?)
    };
    // SAFETY: between fork and exec, the closure only makes system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(prepare) };
}

impl Process<'_> {
    /// Feeds the command, and reads what it prints until it has exited.
    pub async fn converse(&mut self, input: &str) -> Outcome<Printed> {
        let (stdin, stdout, stderr) = (self.child.stdin.take(), self.child.stdout.take(), self.child.stderr.take());
        let (Launcher { relays, is_alone, .. }, id, errors) = (self.launcher, self.id, &mut self.stderr);
        let (mut output, mut length, mut complaint) = (Vec::new(), 0, Vec::new());
        let (output_due, error_due) = (watch::Sender::new(None), watch::Sender::new(None));
        let is_cut_off = Cell::new(false);
        let feed = async {
            // A command need not read its input.
            if let Some(mut stdin) = stdin {
                let _ = stdin.write_all(format!("{input}\n").as_bytes()).await;
            }
            std::future::pending().await
        };
        let exit = async {
            exited(id).await.map_err(lost_track)?;
            output_due.send_replace(Some(Instant::now() + OUTPUT_GRACE));
            Ok(())
        };
        let read_output = async {
            let (mut pipe, mut relay) = (Pipe::new(stdout, &output_due), Relay::new(Stream::Output, *is_alone));
            while let Some(chunk) = pipe.next().await {
                // It reads on past the limit, so that the command is not held up.
                output.extend_from_slice(&chunk[..chunk.len().min(LONGEST_OUTPUT - output.len())]);
                length += chunk.len() as u64;
                if *relays {
                    relay.pass(chunk).await?;
                }
            }
            is_cut_off.set(pipe.is_overdue);
            relay.finish().await
        };
        let exit_and_output = async {
            tokio::try_join!(exit, read_output)?;
            error_due.send_replace(Some(Instant::now() + ERROR_GRACE));
            Ok(())
        };
        let read_error = async {
            let mut pipe = Pipe::new(stderr, &error_due);
            while let Some(chunk) = pipe.next().await {
                complaint.extend_from_slice(chunk);
                complaint.drain(..complaint.len().saturating_sub(LONGEST_COMPLAINT));
                errors.pass(chunk).await?;
            }
            errors.finish().await
        };
        tokio::select! {
            read = async { tokio::try_join!(exit_and_output, read_error) } => read?,
            never = feed => never,
        };
        let start = complaint.iter().take(3).take_while(|&&byte| byte & 0xC0 == 0x80).count();
        let complaint = String::from_utf8_lossy(&complaint[start..]).trim().to_owned();
        Ok(Printed { output, length, complaint, is_cut_off: is_cut_off.get() })
    }

    /// Ends whatever is left of the command and of all that it started.
    pub async fn end(mut self) -> Outcome<Ended> {
        let (session, id, deadline) = (self.session(), self.id, Instant::now() + STOP_GRACE);
        let is_running = || session.has_followers() || !has_exited(id).unwrap_or(true);
        let is_over = has_exited(id).unwrap_or(false) && session.is_surely_empty(|| self.started.elapsed());
        let left_some_running = !is_over && is_running();
        if left_some_running {
            session.signal(Signal::TERM);
            while Instant::now() < deadline && is_running() {
                sleep(STOP_POLL).await;
            }
        }
        if !is_over {
            session.signal(Signal::KILL);
        }
        self.launcher.guard.forget(session);
        let _ = tokio::time::timeout(STOP_GRACE, self.stderr.finish()).await;
        Ok(Ended { status: self.child.wait().await.map_err(lost_track)?, left_some_running })
    }

    fn session(&self) -> Session {
        Session(self.id.as_raw_nonzero().get())
    }
}

fn lost_track(error: io::Error) -> Failure {
    Failure::local("lost track of the command", &error)
}

fn has_exited(child: Pid) -> io::Result<bool> {
    Ok(waitid(WaitId::Pid(child), WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT)?.is_some())
}

async fn exited(child: Pid) -> io::Result<()> {
    let mut changes = signal(SignalKind::child())?;
    while !has_exited(child)? {
        changes.recv().await;
    }
    Ok(())
}

/// One of a command's outputs, which must end by a time that is set later.
struct Pipe<R> {
    source: Option<R>,
    due: watch::Receiver<Option<Instant>>,
    last_read: Option<Instant>,
    /// The time spent passing it on since it became due, which is no fault of the command's.
    excused: Duration,
    is_overdue: bool,
    chunk: Vec<u8>,
}

impl<R: AsyncRead + Unpin> Pipe<R> {
    fn new(source: Option<R>, due: &watch::Sender<Option<Instant>>) -> Pipe<R> {
        let (due, chunk) = (due.subscribe(), Vec::with_capacity(1 << 16));
        Pipe { source, due, last_read: None, excused: Duration::ZERO, is_overdue: false, chunk }
    }

    async fn next(&mut self) -> Option<&[u8]> {
        if let (Some(last_read), true) = (self.last_read, self.due.borrow().is_some()) {
            self.excused += last_read.elapsed();
        }
        let overdue = async {
            let due = *self.due.wait_for(Option::is_some).await.ok()?;
            sleep_until(due? + self.excused).await;
            Some(())
        };
        self.chunk.clear();
        let length = tokio::select! {
            biased;
            read = self.source.as_mut()?.read_buf(&mut self.chunk) => read.unwrap_or(0),
            Some(()) = overdue => {
                self.is_overdue = true;
                0
            }
        };
        self.last_read = Some(Instant::now());
        (length > 0).then(|| &self.chunk[..length])
    }
}
