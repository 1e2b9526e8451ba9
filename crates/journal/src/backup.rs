//! The backup format: a checksummed stream of what a [`Replay`] receives. Snapshots use it too.

use std::collections::HashSet;
use std::io::{self, Read, Write};

use crc32fast::Hasher;
use tupled_model::codec::{Decoder, put_bytes};
use tupled_model::log_record::{Action, Chunk, Damaged, LogRecord, LogRecords};
use tupled_model::time::Now;

use crate::batch::{Chunks, advance, push_chunk, push_now, read_now};
use crate::error::{OpenError, StoreError};
use crate::interface::Replay;

const MAGIC: &[u8; 12] = b"tupledbackup";
const VERSION: u32 = 2;
const FRAME_BYTES: usize = 256 << 10;

const RECORDS: u8 = 1;
const CHUNKS: u8 = 2;
const END: u8 = 3;

/// What a backup or a data folder holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    pub spaces: u64,
    /// Folded or not. An entry may have several, and so may one that is gone.
    pub records: u64,
    /// Chunks that have not been folded.
    pub chunks: u64,
    /// The size of the backup, or of the folder's files.
    pub bytes: u64,
    pub now: Now,
    /// Of a folder: see [`Store::BROKEN_END`](crate::Store::BROKEN_END).
    pub has_broken_end: bool,
}

/// Checks the framing of what passes, and counts it.
#[derive(Default)]
pub(crate) struct Tally {
    spaces: HashSet<String>,
    summary: Summary,
}

impl Tally {
    fn meet(&mut self, space: &str) {
        if !self.spaces.contains(space) {
            self.spaces.insert(space.into());
        }
    }

    pub fn finish(mut self, bytes: u64, now: Now) -> Summary {
        advance(&mut self.summary.now, now);
        Summary { spaces: self.spaces.len() as u64, bytes, ..self.summary }
    }
}

impl Replay for Tally {
    fn checkpoint(&mut self, space: &str, record: LogRecord<'_>) -> Result<(), Damaged> {
        if !matches!(record.action, Action::Put | Action::Patch) {
            return Err(Damaged("a checkpoint holds a removal"));
        }
        self.meet(space);
        self.summary.records += 1;
        Ok(())
    }

    fn chunk(&mut self, chunk: Chunk<'_>) -> Result<(), Damaged> {
        let mut cleared = false;
        for record in LogRecords(chunk.records) {
            cleared = record?.action == Action::Clear;
            self.summary.records += 1;
        }
        if cleared {
            self.spaces.remove(chunk.space);
        } else {
            self.meet(chunk.space);
        }
        self.summary.chunks += 1;
        advance(&mut self.summary.now, chunk.now);
        Ok(())
    }
}

/// Writes a backup of whatever is replayed into it.
///
/// When the output fails, the [`Replay`] methods give up with [`Damaged`], and [`BackupWriter::finish`]
/// returns the cause.
pub struct BackupWriter<W> {
    out: W,
    failure: Option<io::Error>,
    checksum: Hasher,
    written: u64,
    tally: Tally,
    /// The frame being filled.
    kind: u8,
    space: String,
    body: Vec<u8>,
}

impl<W: Write> BackupWriter<W> {
    pub fn new(out: W) -> BackupWriter<W> {
        let mut writer = BackupWriter {
            out,
            failure: None,
            checksum: Hasher::new(),
            written: 0,
            tally: Tally::default(),
            kind: END,
            space: String::new(),
            body: Vec::new(),
        };
        writer.write_checked(&[&MAGIC[..], &VERSION.to_le_bytes()].concat());
        writer
    }

    /// Marks the end, without which a backup is refused. `now` is the server's time.
    pub fn finish(mut self, now: Now) -> io::Result<Summary> {
        self.begin_frame(END);
        push_now(&mut self.body, now);
        self.begin_frame(END);
        if let Some(error) = self.failure {
            return Err(error);
        }
        self.out.flush()?;
        Ok(self.tally.finish(self.written, now))
    }

    pub(crate) fn take_failure(&mut self) -> Option<io::Error> {
        self.failure.take()
    }

    fn begin_frame(&mut self, kind: u8) {
        let mut body = std::mem::take(&mut self.body);
        if !body.is_empty() {
            self.write_checked(&[&[self.kind][..], &(body.len() as u64).to_le_bytes()].concat());
            self.write_checked(&body);
            body.clear();
        }
        (self.kind, self.body) = (kind, body);
    }

    /// The checksum runs over the whole stream, so it also catches a frame that is lost or out of place.
    fn write_checked(&mut self, bytes: &[u8]) {
        if self.failure.is_none() {
            self.checksum.update(bytes);
            let checksum = self.checksum.clone().finalize().to_le_bytes();
            self.failure = self.out.write_all(bytes).and_then(|()| self.out.write_all(&checksum)).err();
            self.written += (bytes.len() + checksum.len()) as u64;
        }
    }

    fn outcome(&self) -> Result<(), Damaged> {
        self.failure.as_ref().map_or(Ok(()), |_| Err(Damaged("the backup could not be written")))
    }
}

impl<W: Write> Replay for BackupWriter<W> {
    fn checkpoint(&mut self, space: &str, record: LogRecord<'_>) -> Result<(), Damaged> {
        self.tally.checkpoint(space, record)?;
        if self.kind != RECORDS || self.space != space || self.body.len() >= FRAME_BYTES {
            self.begin_frame(RECORDS);
            space.clone_into(&mut self.space);
            put_bytes(&mut self.body, space.as_bytes());
        }
        record.encode(&mut self.body);
        self.outcome()
    }

    fn chunk(&mut self, chunk: Chunk<'_>) -> Result<(), Damaged> {
        self.tally.chunk(chunk)?;
        if self.kind != CHUNKS || self.body.len() >= FRAME_BYTES {
            self.begin_frame(CHUNKS);
        }
        push_chunk(&mut self.body, chunk);
        self.outcome()
    }
}

/// A frame whose checksum and framing are sound.
pub(crate) enum Frame<'a> {
    Records { space: &'a str, records: &'a [u8] },
    Chunks(&'a [u8]),
    End(Summary),
}

pub(crate) struct BackupReader<'a> {
    input: &'a mut dyn Read,
    checksum: Hasher,
    read: u64,
    tally: Tally,
    buffer: Vec<u8>,
}

fn bad(why: impl ToString) -> StoreError {
    StoreError::BadBackup { why: why.to_string() }
}

impl<'a> BackupReader<'a> {
    pub fn new(input: &'a mut dyn Read) -> Result<BackupReader<'a>, StoreError> {
        let mut reader =
            BackupReader { input, checksum: Hasher::new(), read: 0, tally: Tally::default(), buffer: Vec::new() };
        match reader.read_checked(MAGIC.len() as u64 + 4) {
            Err(StoreError::BadBackup { .. }) | Ok(()) if !reader.buffer.starts_with(MAGIC) => {
                return Err(bad("it does not begin as a tupled backup does"));
            }
            outcome => outcome?,
        }
        match reader.buffer.last_chunk().map_or(0, |version| u32::from_le_bytes(*version)) {
            1..=VERSION => Ok(reader),
            0 => Err(bad("it has no version")),
            found => Err(StoreError::NewerBackup { found, known: VERSION }),
        }
    }

    pub fn next_frame(&mut self) -> Result<Frame<'_>, StoreError> {
        self.read_checked(9)?;
        let kind = self.buffer[0];
        self.read_checked(self.buffer.last_chunk().map_or(0, |length| u64::from_le_bytes(*length)))?;
        let mut fields = Decoder(&self.buffer);
        match kind {
            RECORDS => {
                let space = fields.text().map_err(bad)?;
                LogRecords(fields.0).try_for_each(|record| self.tally.checkpoint(space, record?)).map_err(bad)?;
                Ok(Frame::Records { space, records: fields.0 })
            }
            CHUNKS => {
                Chunks(fields.0).try_for_each(|chunk| self.tally.chunk(chunk?)).map_err(bad)?;
                Ok(Frame::Chunks(fields.0))
            }
            END => {
                let now = read_now(&mut fields).map_err(bad)?;
                if io::copy(&mut (&mut *self.input).take(1), &mut io::sink()).map_err(StoreError::Stream)? > 0 {
                    return Err(bad(format_args!("something follows its end at byte {}", self.read)));
                }
                Ok(Frame::End(std::mem::take(&mut self.tally).finish(self.read, now)))
            }
            _ => Err(bad("it holds a frame of an unknown kind")),
        }
    }

    /// The buffer grows only as bytes arrive, so a false length reserves no memory.
    fn read_checked(&mut self, length: u64) -> Result<(), StoreError> {
        let (start, wanted) = (self.read, length.saturating_add(4));
        self.buffer.clear();
        self.read += (&mut *self.input).take(wanted).read_to_end(&mut self.buffer).map_err(StoreError::Stream)? as u64;
        let Some((bytes, checksum)) = self.buffer.split_last_chunk().filter(|_| self.read - start == wanted) else {
            return Err(bad(format_args!("it is cut short at byte {}", self.read)));
        };
        self.checksum.update(bytes);
        if self.checksum.clone().finalize() != u32::from_le_bytes(*checksum) {
            return Err(bad(format_args!("it is damaged between bytes {start} and {}", self.read)));
        }
        self.buffer.truncate(self.buffer.len() - 4);
        Ok(())
    }
}

/// Whether it begins as a backup of any format does, sound or not.
pub fn is_backup(input: &mut dyn Read) -> io::Result<bool> {
    let mut start = Vec::new();
    input.take(MAGIC.len() as u64).read_to_end(&mut start).map(|_| start == MAGIC)
}

/// Reads a backup to its end, and refuses one that is damaged or cut short.
pub fn verify_backup(input: &mut dyn Read) -> Result<Summary, OpenError> {
    let mut reader = BackupReader::new(input)?;
    loop {
        if let Frame::End(summary) = reader.next_frame()? {
            return Ok(summary);
        }
    }
}
