//! A real `tupled serve`, which can be killed and started again at the same address.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpSocket;
use tokio::process::{Child, Command};
use tupled::Space;

use crate::patience::{PATIENCE, soon};

/// A command that runs the binary, untouched by this environment's `TUPLED_` variables.
pub fn tupled() -> Command {
    let binary = std::env::var_os("TUPLED_BIN").map(PathBuf::from).unwrap_or_else(|| {
        let test = std::env::current_exe().unwrap();
        test.ancestors().nth(2).unwrap().join(format!("tupled{}", std::env::consts::EXE_SUFFIX))
    });
    assert!(binary.exists(), "{} is missing; run cargo build -p tupled-cli, or set TUPLED_BIN", binary.display());
    let mut command = Command::new(binary);
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("TUPLED_")) {
        command.env_remove(name);
    }
    command.stdin(Stdio::null()).kill_on_drop(true);
    command
}

/// Dropping it kills the server, and prints its log if the test is failing.
pub struct Server {
    /// Added to `serve --listen ADDRESS` at each start, with `--data FOLDER` unless they include `--memory`.
    pub flags: Vec<String>,
    child: Option<Child>,
    /// Bound but never listening, so that no other test is given the port while the server is down.
    reservation: TcpSocket,
    folder: TempDir,
    log: Arc<Mutex<String>>,
}

impl Server {
    /// A server with an address and a folder, which has not been started.
    pub fn stopped() -> Server {
        let reservation = TcpSocket::new_v4().unwrap();
        reservation.bind(([127, 0, 0, 1], 0).into()).unwrap();
        reservation.set_reuseaddr(true).unwrap();
        Server {
            flags: Vec::new(),
            child: None,
            reservation,
            folder: tempfile::tempdir().unwrap(),
            log: Arc::default(),
        }
    }

    pub async fn durable() -> Server {
        Server::with_flags(&[]).await
    }

    pub async fn in_memory() -> Server {
        Server::with_flags(&["--memory"]).await
    }

    pub async fn with_flags(flags: &[&str]) -> Server {
        let mut server = Server::stopped();
        server.flags = flags.iter().map(ToString::to_string).collect();
        server.start().await;
        server
    }

    /// Returns once it is listening.
    pub async fn start(&mut self) {
        assert!(self.child.is_none(), "the server is already running");
        let mut command = tupled();
        command.args(["serve", "--listen", &self.address().to_string()]).args(&self.flags);
        if !self.flags.iter().any(|flag| flag == "--memory") {
            command.arg("--data").arg(self.data());
        }
        let child = self.child.insert(command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap());
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        let (listening, mut heard) = tokio::sync::mpsc::channel(1);
        let (log, mark) = (self.log.clone(), format!("://{}", self.address()));
        tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                *log.lock().unwrap() += &format!("{line}\n");
                if line.contains(&mark) {
                    let _ = listening.try_send(());
                }
            }
        });
        soon("the server to start", heard.recv()).await.expect("the server ended before it listened");
    }

    /// `kill -9`.
    pub async fn kill(&mut self) {
        let mut child = self.child.take().expect("the server is running");
        assert_eq!(child.try_wait().unwrap(), None, "the server had already ended");
        child.kill().await.unwrap();
    }

    /// `kill -9`, then starts it again.
    pub async fn restart(&mut self) {
        self.kill().await;
        self.start().await;
    }

    /// SIGTERM, which must end it with status 0.
    pub async fn stop(&mut self) {
        self.signal("TERM").await;
        let status = soon("the server to stop", self.child.take().unwrap().wait()).await.unwrap();
        assert!(status.success(), "the server ended with {status}");
    }

    /// Sends a signal by name, such as `STOP` or `CONT`.
    pub async fn signal(&self, name: &str) {
        let kill = Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, name, &self.pid().to_string()]).status();
        assert!(kill.await.unwrap().success());
    }

    pub fn pid(&self) -> u32 {
        self.child.as_ref().and_then(Child::id).expect("the server is running")
    }

    pub fn address(&self) -> SocketAddr {
        self.reservation.local_addr().unwrap()
    }

    /// It names no space.
    pub fn url(&self) -> String {
        format!("tupled://{}", self.address())
    }

    /// The data folder, which does not exist before the first start.
    pub fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    /// Its standard error, from every start.
    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    /// A client of the space `main`, patient enough to sit out a restart.
    pub async fn connect(&self) -> Space {
        Space::builder(self.url()).timeout(PATIENCE).connect().await.unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the log of {}\n{}", self.address(), self.log());
        }
    }
}
