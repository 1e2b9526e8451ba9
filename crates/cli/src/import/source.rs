//! The input as UTF-8 that can be read more than once.

use std::fs::File;
use std::io::{self, BufReader, IsTerminal, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use crate::failure::{Failure, Outcome};
use crate::output;
use crate::text::{self, Encoding};

pub struct Source {
    pub name: String,
    pub size: u64,
    file: Arc<File>,
}

impl Source {
    pub fn open(path: &Path) -> Outcome<Source> {
        let (name, file) = if path == Path::new("-") {
            if io::stdin().is_terminal() {
                output::hint("type the entries, then Ctrl-D");
            }
            ("standard input".to_owned(), spool(io::stdin()))
        } else {
            (path.display().to_string(), File::open(path).and_then(rereadable))
        };
        match file.and_then(|file| Ok((file.metadata()?.len(), file))) {
            Ok((size, file)) => Ok(Source { name, size, file: Arc::new(file) }),
            Err(error) => Err(Failure::invalid(format!("cannot read {name}: {error}"))),
        }
    }

    /// From the start. What is appended to the file meanwhile is left out, as it has not been checked.
    pub fn reader(&self) -> Reader {
        BufReader::with_capacity(1 << 16, Position { file: self.file.clone(), offset: 0 }.take(self.size))
    }
}

pub type Reader = BufReader<io::Take<Position>>;

pub struct Position {
    file: Arc<File>,
    offset: u64,
}

impl Read for Position {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read_at(buffer, self.offset)?;
        self.offset += length as u64;
        Ok(length)
    }
}

fn rereadable(file: File) -> io::Result<File> {
    let mut head = [0; text::HEAD as usize];
    if file.metadata()?.is_file() {
        let length = file.read_at(&mut head, 0)?;
        if Encoding::detect(&head[..length])? == Encoding::Utf8 {
            return Ok(file);
        }
    }
    spool(file)
}

fn spool(from: impl Read) -> io::Result<File> {
    let copy = tempfile::tempfile()
        .map_err(|error| io::Error::other(format!("no temporary file to hold it ({error}); set TMPDIR")))?;
    text::copy_as_utf8(from, &copy)?;
    Ok(copy)
}
