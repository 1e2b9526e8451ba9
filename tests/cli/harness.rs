//! A server of the test's own, and ways to run commands against it.

use std::fs::{self, File};
use std::io::Write;
use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_tupled");
const PATIENCE: Duration = Duration::from_secs(120);

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub struct Server {
    process: Option<Running>,
    arguments: Vec<String>,
    port: u16,
    folder: TempDir,
}

impl Server {
    pub fn in_memory() -> Server {
        Server::with(&["--memory"])
    }

    pub fn durable() -> Server {
        Server::with(&["--data", "data"])
    }

    pub fn with(arguments: &[&str]) -> Server {
        let arguments = arguments.iter().map(ToString::to_string).collect();
        let mut server = Server { process: None, arguments, port: 0, folder: TempDir::new().unwrap() };
        server.start();
        server
    }

    /// On the same port as before, if there was one.
    pub fn start(&mut self) {
        let log = self.path("server.log");
        wait_until("the server listens", || {
            if self.process.is_none() {
                let file = File::create(&log).unwrap();
                let mut serve = self.command(&["serve", "--listen", &format!("127.0.0.1:{}", self.port)]);
                serve.args(&self.arguments).stdout(file.try_clone().unwrap()).stderr(file);
                self.process = Some(Running::start(&mut serve));
            }
            let exited = self.process.as_mut().unwrap().try_wait().unwrap().is_some();
            let said = fs::read_to_string(&log).unwrap();
            if exited {
                // Another test's outgoing connection may hold the port for a moment.
                assert!(self.port != 0 && said.contains("in use"), "the server stopped: {said}");
                self.process = None;
                return false;
            }
            let port = said.split_once("://127.0.0.1:").and_then(|(_, rest)| rest.split_once(|c| !char::is_numeric(c)));
            port.map(|(port, _)| self.port = port.parse().unwrap()).is_some()
        });
    }

    /// As `kill -9` does.
    pub fn kill(&mut self) {
        self.process = None;
    }

    pub fn url(&self) -> String {
        format!("tupled://127.0.0.1:{}", self.port)
    }

    /// In the folder where commands run.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn save(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        self.program(PROGRAM, arguments)
    }

    /// A script in which `tupled` is the program under test.
    pub fn shell(&self, script: &str) -> Command {
        self.program("sh", &["-c", script])
    }

    fn program(&self, program: &str, arguments: &[&str]) -> Command {
        let path = format!("{}:{}", PROGRAM.rsplit_once('/').unwrap().0, std::env::var("PATH").unwrap());
        let mut command = Command::new(program);
        command.args(arguments).current_dir(self.folder.path()).env_clear();
        command.env("PATH", path).env("TUPLED_URL", self.url());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn spawn(&self, arguments: &[&str]) -> Running {
        Running::start(&mut self.command(arguments))
    }

    pub fn run(&self, arguments: &[&str]) -> Ended {
        self.spawn(arguments).finish()
    }

    pub fn feed(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> Ended {
        let mut running = Running::start(self.command(arguments).stdin(Stdio::piped()));
        running.stdin.take().unwrap().write_all(input.as_ref()).unwrap();
        running.finish()
    }

    /// Runs a command that must succeed and print one value.
    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        self.run(arguments).json()
    }

    #[track_caller]
    pub fn text_of(&self, arguments: &[&str], member: &str) -> String {
        self.json(arguments)[member].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn count(&self, template: &[&str]) -> u64 {
        self.json(&[&["count"], template].concat())["count"].as_u64().unwrap()
    }

    #[track_caller]
    pub fn list(&self, types: &str) -> Vec<Value> {
        self.run(&["list", types]).lines()
    }

    /// Writes `{"n":0}` and so on.
    pub fn fill(&self, type_name: &str, count: usize) {
        let lines: String = (0..count).map(|n| format!("{{\"n\":{n}}}\n")).collect();
        assert_eq!(self.feed(&["import", "-", "--type", type_name], lines).json()["count"], count);
    }

    #[track_caller]
    pub fn await_waiters(&self, count: usize) {
        wait_until("they wait", || self.json(&["waiters"])["waiters"].as_array().unwrap().len() == count);
    }
}

/// A process that is killed when dropped, so that a failing test leaves nothing behind.
pub struct Running(Child);

impl Running {
    pub fn start(command: &mut Command) -> Running {
        Running(command.spawn().unwrap())
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    #[track_caller]
    pub fn finish(mut self) -> Ended {
        fn drain(pipe: Option<impl std::io::Read + Send + 'static>) -> std::thread::JoinHandle<String> {
            std::thread::spawn(|| {
                let mut bytes = Vec::new();
                pipe.map(|mut pipe| pipe.read_to_end(&mut bytes).unwrap());
                String::from_utf8_lossy(&bytes).into_owned()
            })
        }
        let (stdout, stderr) = (drain(self.stdout.take()), drain(self.stderr.take()));
        wait_until("the command ends", || self.try_wait().unwrap().is_some());
        Ended { status: self.wait().unwrap().code(), stdout: stdout.join().unwrap(), stderr: stderr.join().unwrap() }
    }
}

impl Deref for Running {
    type Target = Child;

    fn deref(&self) -> &Child {
        &self.0
    }
}

impl DerefMut for Running {
    fn deref_mut(&mut self) -> &mut Child {
        &mut self.0
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[derive(Debug)]
pub struct Ended {
    /// `None` if a signal ended it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.status, Some(0), "{self:?}");
        self.stdout
    }

    #[track_caller]
    pub fn lines(self) -> Vec<Value> {
        self.ok().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn json(self) -> Value {
        let [value] = self.lines().try_into().expect("one line");
        value
    }

    #[track_caller]
    pub fn refused(self, status: i32, words: &str) {
        assert!(self.status == Some(status) && self.stderr.contains(words), "wanted {status}, {words:?}: {self:?}");
        assert_eq!(self.stdout, "");
    }
}
