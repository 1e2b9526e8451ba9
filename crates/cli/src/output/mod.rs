//! Standard output and error: JSON for programs, and colour and tables for people.

mod pretty;
pub mod progress;
mod sparql;
mod startup;
pub mod table;
mod terminal;
pub mod views;

use std::io::{self, IsTerminal, Write};

use console::style;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tupled_model::json::Json;

pub use self::terminal::{visible, visible_lines};
use crate::failure::{Failure, Outcome};

#[derive(clap::Args, Clone, Copy)]
#[command(about = None, long_about = None)]
pub struct Output {
    /// Print JSON, one value a line, on a terminal too
    #[arg(long, global = true, display_order = 900)]
    json: bool,
}

impl Output {
    pub fn for_people(self) -> bool {
        !self.json && io::stdout().is_terminal()
    }

    /// One result: as `view` lays it out for people, or else as a line of JSON.
    pub fn render(self, value: Json<'_>, view: impl FnOnce(Json<'_>) -> String) -> String {
        if self.for_people() { view(value) } else { json_lines([value]) }
    }
}

pub fn json_lines<'a>(values: impl IntoIterator<Item = Json<'a>>) -> String {
    let terminal = io::stdout().is_terminal();
    values.into_iter().fold(String::new(), |lines, value| {
        lines + &*if terminal { visible(value.text()) } else { value.text().into() } + "\n"
    })
}

pub fn print(text: &str) -> Outcome {
    print_bytes(text.as_bytes())
}

pub fn print_bytes(bytes: &[u8]) -> Outcome {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush()).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Failure::OutputClosed,
        _ => Failure::local("cannot write the output", &error),
    })
}

/// For a command whose output is the only copy. After `>&-`, printing would seem to work.
pub fn check_is_open() -> Outcome {
    if startup::had_output() {
        return Ok(());
    }
    Err(Failure::Local("cannot write the output: standard output is closed; to discard it, use >/dev/null".into()))
}

/// Whether standard output is a pipe that nobody reads any more.
pub fn is_closed() -> bool {
    hangs_up(Some(&Timespec::default()))
}

/// Ends when [`is_closed`] becomes true, so that a wait need not find out by losing what it waited for.
pub async fn closed() {
    let (report, reported) = tokio::sync::oneshot::channel();
    let watcher = std::thread::Builder::new().spawn(move || hangs_up(None) && report.send(()).is_ok());
    if watcher.is_err() || reported.await.is_err() {
        std::future::pending().await
    }
}

fn hangs_up(within: Option<&Timespec>) -> bool {
    let stdout = io::stdout();
    let mut watched = [PollFd::new(&stdout, PollFlags::empty())];
    rustix::io::retry_on_intr(|| poll(&mut watched, within)).is_ok()
        && watched[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
}

pub fn error(message: &str) {
    to_stderr(&format!("{} {}", style("error:").for_stderr().red().bold(), visible(message)));
}

/// Something that belongs in a log too.
pub fn note(message: &str) {
    to_stderr(&visible(message));
}

/// Something that only a person at a terminal wants.
pub fn hint(message: &str) {
    if io::stderr().is_terminal() {
        to_stderr(&style(visible(message)).for_stderr().dim().to_string());
    }
}

fn to_stderr(line: &str) {
    // There is nowhere left to report a failure.
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Such as `1 entry` or `1,707 entries`.
pub fn entries(count: u64) -> String {
    format!("{} {}", indicatif::HumanCount(count), if count == 1 { "entry" } else { "entries" })
}
