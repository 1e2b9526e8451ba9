//! The worker's own output, which its commands share a whole line at a time.

use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, PoisonError};

use crate::failure::{Failure, Outcome};
use crate::output;

/// A longer one is passed on in pieces.
const LONGEST_LINE: usize = 8 << 20;

#[derive(Clone, Copy)]
pub enum Stream {
    Output,
    Error,
}

/// One stream of one command.
pub struct Relay {
    stream: Stream,
    /// With no other command beside it, a line need not be held back until it is whole.
    is_alone: bool,
    held: Vec<u8>,
    is_mid_line: bool,
}

impl Relay {
    pub fn new(stream: Stream, is_alone: bool) -> Relay {
        Relay { stream, is_alone, held: Vec::new(), is_mid_line: false }
    }

    pub async fn pass(&mut self, chunk: &[u8]) -> Outcome {
        self.is_mid_line = !chunk.ends_with(b"\n");
        let ready = match chunk.iter().rposition(|&byte| byte == b'\n') {
            _ if self.is_alone => chunk.len(),
            Some(end) => end + 1,
            None if self.held.len() + chunk.len() > LONGEST_LINE => chunk.len(),
            None => {
                self.held.extend_from_slice(chunk);
                return Ok(());
            }
        };
        self.held.extend_from_slice(&chunk[..ready]);
        let (stream, bytes) = (self.stream, std::mem::replace(&mut self.held, chunk[ready..].to_vec()));
        in_turn(move || write(stream, &bytes)).await
    }

    /// Ends the last line, or the next command's first would join it.
    pub async fn finish(&mut self) -> Outcome {
        if self.is_mid_line { self.pass(b"\n").await } else { Ok(()) }
    }
}

pub async fn log(message: String) {
    let _ = in_turn(move || {
        output::note(&message);
        Ok(())
    })
    .await;
}

/// On another thread, so that claims are still renewed while nobody reads. The two streams take turns too, as they may
/// lead to one pipe.
async fn in_turn(write: impl FnOnce() -> Outcome + Send + 'static) -> Outcome {
    static TURN: Mutex<()> = Mutex::new(());
    let written = tokio::task::spawn_blocking(|| {
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        write()
    });
    written.await.map_err(|error| Failure::Local(error.to_string()))?
}

fn write(stream: Stream, bytes: &[u8]) -> Outcome {
    if let Stream::Output = stream {
        return output::print_bytes(bytes);
    }
    let shown = io::stderr().is_terminal().then(|| output::visible_lines(&String::from_utf8_lossy(bytes)));
    // No job depends on its diagnostics being read.
    let _ = io::stderr().write_all(shown.as_ref().map_or(bytes, String::as_bytes));
    Ok(())
}
