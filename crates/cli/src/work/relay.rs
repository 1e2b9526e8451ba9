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
    /// The start of a character that the last chunk ended in, or `None` once the stream is known not to be text.
    unfinished: Option<Vec<u8>>,
}

impl Relay {
    pub fn new(stream: Stream, is_alone: bool) -> Relay {
        Relay { stream, is_alone, held: Vec::new(), is_mid_line: false, unfinished: Some(Vec::new()) }
    }

    pub async fn pass(&mut self, chunk: &[u8]) -> Outcome {
        self.is_mid_line = !chunk.ends_with(b"\n");
        let has_lines = self.has_lines(chunk);
        let ready = match chunk.iter().rposition(|&byte| byte == b'\n').filter(|_| has_lines) {
            _ if self.is_alone => chunk.len(),
            Some(end) => end + 1,
            None if self.held.len() + chunk.len() > LONGEST_LINE => chunk.len(),
            None => {
                self.held.extend_from_slice(chunk);
                return Ok(());
            }
        };
        self.held.extend_from_slice(&chunk[..ready]);
        self.write_held(chunk[ready..].to_vec()).await
    }

    /// Ends the last line, or the next command's first would join it.
    pub async fn finish(&mut self) -> Outcome {
        if std::mem::take(&mut self.is_mid_line) && self.has_lines(b"\n") {
            self.held.push(b'\n');
        }
        if self.held.is_empty() { Ok(()) } else { self.write_held(Vec::new()).await }
    }

    async fn write_held(&mut self, rest: Vec<u8>) -> Outcome {
        let (stream, bytes) = (self.stream, std::mem::replace(&mut self.held, rest));
        in_turn(move || write(stream, &bytes)).await
    }

    /// Takes the next chunk into account. Output that is not UTF-8 is data, which is neither split nor added to.
    fn has_lines(&mut self, chunk: &[u8]) -> bool {
        if let Stream::Output = self.stream {
            self.unfinished = self.unfinished.take().and_then(|mut bytes| {
                bytes.extend_from_slice(chunk);
                match str::from_utf8(&bytes) {
                    Ok(_) => Some(Vec::new()),
                    Err(fault) => fault.error_len().is_none().then(|| bytes[fault.valid_up_to()..].to_vec()),
                }
            });
        }
        self.unfinished.is_some()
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
