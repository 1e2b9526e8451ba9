//! A job's command, in a process group of its own.

use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::fs::{Access, access};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStderr, ChildStdout, Command};

use crate::failure::{Failure, Outcome};
use crate::output;

/// Even with every byte escaped, a result of this size fits in one request.
pub const LONGEST_OUTPUT: usize = 8 << 20;
const LONGEST_COMPLAINT: usize = 2000;
/// Between SIGTERM and SIGKILL.
const STOP_GRACE: Duration = Duration::from_millis(400);
/// How long what the command left running, such as a filter on its output, may keep that open.
const STRAGGLER_GRACE: Duration = Duration::from_secs(5);

pub struct Process {
    child: Child,
    group: Option<Pid>,
}

pub struct Finished {
    pub status: ExitStatus,
    /// `None` if it was over [`LONGEST_OUTPUT`].
    pub output: Option<Vec<u8>>,
    /// The end of standard error.
    pub complaint: String,
    /// Its output was still open when the grace ran out.
    pub cut_off: bool,
}

/// Finds a mistyped program before there is an entry to try it on.
pub fn check_program(program: &OsStr) -> Outcome {
    let runs = |path: &Path| path.is_file() && access(path, Access::EXEC_OK).is_ok();
    let cause = match std::env::var_os("PATH") {
        _ if program.as_encoded_bytes().contains(&b'/') => {
            (!runs(program.as_ref())).then_some("there is no such executable file")
        }
        Some(path) if !std::env::split_paths(&path).any(|folder| runs(&folder.join(program))) => {
            Some("it is not on PATH. No shell is involved; for one, write -- sh -c '…'")
        }
        _ => None,
    };
    cause.map_or(Ok(()), |cause| Err(cannot_run(program, cause)))
}

fn cannot_run(program: &OsStr, cause: impl std::fmt::Display) -> Failure {
    Failure::invalid(format!("cannot run {program:?}: {cause}"))
}

impl Process {
    pub fn start(
        words: &[OsString],
        environment: impl IntoIterator<Item = (&'static str, String)>,
        capture: bool,
    ) -> Outcome<Process> {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).envs(environment).process_group(0).kill_on_drop(true);
        command.stdin(Stdio::piped()).stderr(Stdio::piped());
        command.stdout(if capture { Stdio::piped() } else { Stdio::inherit() });
        #[cfg(target_os = "linux")]
        die_with_worker(&mut command);
        let child = command.spawn().map_err(|error| cannot_run(&words[0], error))?;
        let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        Ok(Process { child, group })
    }

    pub async fn finish(&mut self, input: &str) -> io::Result<Finished> {
        let (stdin, stdout, stderr) = (self.child.stdin.take(), self.child.stdout.take(), self.child.stderr.take());
        let (mut output, mut complaint) = (Some(Vec::new()), Vec::new());
        let feed = async {
            // A command need not read its input.
            if let Some(mut stdin) = stdin {
                let _ = stdin.write_all(format!("{input}\n").as_bytes()).await;
            }
            std::future::pending().await
        };
        let (group, child) = (self.group, &mut self.child);
        let (status, cut_off) = {
            let drain = async { tokio::join!(capture(stdout, &mut output), relay(stderr, &mut complaint)) };
            let mut drain = std::pin::pin!(futures_util::future::maybe_done(drain));
            let status = tokio::select! {
                status = child.wait() => status?,
                never = feed => never,
                never = async { drain.as_mut().await; std::future::pending().await } => never,
            };
            let cut_off = tokio::time::timeout(STRAGGLER_GRACE, drain).await.is_err();
            if cut_off {
                signal(group, Signal::KILL);
            }
            (status, cut_off)
        };
        let start = complaint.iter().take(3).take_while(|&&byte| byte & 0xC0 == 0x80).count();
        Ok(Finished {
            status,
            output,
            cut_off,
            complaint: String::from_utf8_lossy(&complaint[start..]).trim().to_owned(),
        })
    }

    /// Ends the command and all that it started.
    pub async fn stop(&mut self) {
        signal(self.group, Signal::TERM);
        let _ = tokio::time::timeout(STOP_GRACE, self.child.wait()).await;
        signal(self.group, Signal::KILL);
        let _ = self.child.kill().await;
    }
}

fn signal(group: Option<Pid>, signal: Signal) {
    // It fails only if the group has already gone.
    let _ = group.map(|group| kill_process_group(group, signal));
}

/// Otherwise the command of a worker that was killed would run on beside the next attempt.
#[cfg(target_os = "linux")]
#[expect(unsafe_code)]
fn die_with_worker(command: &mut Command) {
    // SAFETY: between fork and exec, the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?)) };
}

/// Reads on past the limit, so that the command is not held up.
async fn capture(stdout: Option<ChildStdout>, output: &mut Option<Vec<u8>>) {
    let Some(mut stdout) = stdout else { return };
    let mut chunk = vec![0; 1 << 16];
    while let Ok(length @ 1..) = stdout.read(&mut chunk).await {
        output.take_if(|output| output.len() + length > LONGEST_OUTPUT);
        if let Some(output) = output {
            output.extend_from_slice(&chunk[..length]);
        }
    }
}

/// Passes standard error on to the worker's, and keeps its end.
async fn relay(stderr: Option<ChildStderr>, end: &mut Vec<u8>) {
    let Some(mut stderr) = stderr else { return };
    let (mut chunk, mut ours) = (vec![0; 1 << 16], tokio::io::stderr());
    while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
        let chunk = &chunk[..length];
        end.extend_from_slice(chunk);
        end.drain(..end.len().saturating_sub(LONGEST_COMPLAINT));
        let shown = io::stderr().is_terminal().then(|| output::visible_lines(&String::from_utf8_lossy(chunk)));
        let _ = ours.write_all(shown.as_ref().map_or(chunk, String::as_bytes)).await;
        let _ = ours.flush().await;
    }
}
