//! The input, which can be read more than once.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use flate2::read::MultiGzDecoder;

use crate::failure::{Failure, Outcome};
use crate::{text, values};

const GZIP: [u8; 2] = [0x1F, 0x8B];

pub type Reader = BufReader<Box<dyn Read + Send>>;

pub struct Source {
    pub name: String,
    /// As stored. What is appended to the file meanwhile is left out, as it has not been checked.
    pub size: u64,
    file: Arc<File>,
    is_gzip: bool,
    reached: Arc<AtomicU64>,
}

impl Source {
    pub fn open(path: &Path) -> Outcome<Source> {
        let (name, file) = if path == Path::new("-") {
            ("standard input".to_owned(), spool(values::standard_input("entries")?))
        } else {
            (path.display().to_string(), File::open(path).and_then(rereadable))
        };
        let opened = file.and_then(|file| {
            let mut start = [0; GZIP.len()];
            let is_gzip = file.read_at(&mut start, 0).map(|_| start == GZIP)?;
            let size = file.metadata()?.len();
            Ok(Source { name: name.clone(), size, file: Arc::new(file), is_gzip, reached: Arc::default() })
        });
        opened.map_err(|error| Failure::invalid(format!("cannot read {name}: {error}")))
    }

    /// From the start, unpacked.
    pub fn bytes(&self) -> Box<dyn Read + Send> {
        let stored = Position { file: self.file.clone(), offset: 0, reached: self.reached.clone() }.take(self.size);
        if self.is_gzip { Box::new(Unpacking(MultiGzDecoder::new(stored))) } else { Box::new(stored) }
    }

    /// From the start, unpacked and as UTF-8.
    pub fn text(&self) -> Reader {
        BufReader::with_capacity(1 << 16, Box::new(text::as_utf8(self.bytes())))
    }

    /// How much of [`Source::size`] the latest reader has read.
    pub fn progress(&self) -> impl Fn() -> u64 + use<> {
        let reached = self.reached.clone();
        move || reached.load(Relaxed)
    }
}

pub fn unreadable(error: io::Error) -> Failure {
    Failure::invalid(format!("cannot read it: {error}"))
}

pub fn not_utf8(line: u64) -> Failure {
    Failure::invalid(format!("line {line} is not UTF-8; save the file as UTF-8"))
}

struct Position {
    file: Arc<File>,
    offset: u64,
    reached: Arc<AtomicU64>,
}

impl Read for Position {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read_at(buffer, self.offset)?;
        self.offset += length as u64;
        self.reached.store(self.offset, Relaxed);
        Ok(length)
    }
}

/// Says of each fault that it is in the compression.
struct Unpacking<R>(MultiGzDecoder<R>);

impl<R: Read> Read for Unpacking<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| io::Error::other(format!("its gzip is damaged or cut short ({error})")))
    }
}

fn rereadable(file: File) -> io::Result<File> {
    if file.metadata()?.is_file() { Ok(file) } else { spool(file) }
}

fn spool(mut from: impl Read) -> io::Result<File> {
    let mut copy = tempfile::tempfile()
        .map_err(|error| io::Error::other(format!("no temporary file to hold it ({error}); set TMPDIR")))?;
    io::copy(&mut from, &mut copy)?;
    Ok(copy)
}
