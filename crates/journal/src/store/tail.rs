//! The newest small commits of the log, in a file that is overwritten in place.
//!
//! A redb commit writes five or more scattered pages. This writes one, and its sync has no file size
//! to record. Every commit to the log's redb file takes over what is here, and starts a new generation.

use std::path::Path;
use std::time::{Duration, Instant};

use redb::StorageBackend;
use tupled_model::codec::{Decoder, put_bytes, put_number};
use tupled_model::log_record::Damaged;

use super::entry::Entry;
use super::file::DataFile;
use crate::error::Fault;

const FILE_BYTES: usize = 256 << 10;

/// Beyond this, writing twice costs more than redb's own pages do.
const FRAME_BYTES: usize = 32 << 10;

/// The generation (8 bytes), the body's length (4), and a CRC-32 of both and of the body (4). Frames
/// start at multiples of this.
const HEADER: usize = 16;

/// A position, and the lengths of a note and a batch.
const ENTRY_OVERHEAD: usize = 16;

/// A commit that comes while a seal is being synced waits for that, so it is left until none has come for this long.
const QUIET: Duration = Duration::from_secs(1);

/// An empty frame after the last commit, until the next overwrites it. It is written once that commit is synced, and
/// so proves that damage to the commit is no torn write.
#[derive(Clone, Copy)]
enum Seal {
    Missing,
    Written(Instant),
    Synced,
}

pub(super) struct Tail {
    file: DataFile,
    /// It starts at random, so that no user's data can pass for a frame.
    generation: u64,
    offset: usize,
    frame: Vec<u8>,
    seal: Seal,
    /// It was opened with a last frame that fails its checksum.
    pub was_broken: bool,
}

impl Tail {
    pub fn create(file: &DataFile) -> Result<(), Fault> {
        file.set_len(FILE_BYTES as u64)?;
        // Page by page: after one large write, the system would cache and write back the file in large units.
        (0..FILE_BYTES as u64).step_by(4096).try_for_each(|offset| file.write(offset, &[0; 4096]))?;
        Ok(file.sync_data()?)
    }

    /// Visits the entries of this generation. Nothing fits until the next begins, as the last frame may be torn.
    pub fn open(file: &DataFile, generation: u64, mut visit: impl FnMut(Entry<'_>)) -> Result<Tail, Fault> {
        let mut bytes = vec![0; FILE_BYTES];
        file.read(0, &mut bytes)?;
        let mut end = 0;
        for offset in (0..FILE_BYTES).step_by(HEADER) {
            let Some((found, body)) = frame_from(&bytes[offset..], generation) else { continue };
            if found != generation {
                return Err(Damaged("it follows a commit that log.redb has lost").into());
            }
            // A frame is written only once the one before is synced, so a gap is no torn write.
            if offset != end {
                return Err(Damaged("a commit that had been synced fails its checksum").into());
            }
            end = (offset + HEADER + body.len()).next_multiple_of(HEADER);
            let mut fields = Decoder(body);
            while !fields.0.is_empty() {
                visit(Entry { position: fields.number()?, note: fields.bytes()?, batch: fields.bytes()? });
            }
        }
        let was_broken = is_broken_frame(&mut bytes[end..], generation);
        Ok(Tail {
            file: file.clone(),
            generation,
            offset: FILE_BYTES,
            frame: Vec::new(),
            seal: Seal::Synced,
            was_broken,
        })
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    pub fn next_generation(&self) -> u64 {
        self.generation + 1
    }

    /// Call it once redb's commit is synced. Without a seal, redb would roll a damaged commit back in silence.
    pub fn begin_next_generation(&mut self) -> Result<(), Fault> {
        (self.generation, self.offset, self.seal) = (self.next_generation(), 0, Seal::Missing);
        self.seal()
    }

    /// Takes the last commit's seal one step further, if that is due.
    pub fn seal(&mut self) -> Result<(), Fault> {
        self.seal = match self.seal {
            Seal::Missing => self.write_frame(&[]).map(|()| Seal::Written(Instant::now()))?,
            Seal::Written(since) if since.elapsed() >= QUIET => self.file.sync_data().map(|()| Seal::Synced)?,
            unchanged => unchanged,
        };
        Ok(())
    }

    pub fn fits(&self, entries: &[Entry<'_>]) -> bool {
        let body: usize = entries.iter().map(|entry| ENTRY_OVERHEAD + entry.note.len() + entry.batch.len()).sum();
        let room_before_seal = (FILE_BYTES - self.offset).saturating_sub(HEADER);
        HEADER + body <= FRAME_BYTES.min(room_before_seal)
    }

    /// Writes and syncs entries that fit.
    pub fn append(&mut self, entries: &[Entry<'_>]) -> Result<(), Fault> {
        self.write_frame(entries)?;
        self.file.sync_data()?;
        self.offset = (self.offset + self.frame.len()).next_multiple_of(HEADER);
        self.seal = Seal::Missing;
        Ok(())
    }

    fn write_frame(&mut self, entries: &[Entry<'_>]) -> Result<(), Fault> {
        let frame = &mut self.frame;
        frame.clear();
        frame.resize(HEADER, 0);
        for entry in entries {
            put_number(frame, entry.position);
            put_bytes(frame, entry.note);
            put_bytes(frame, entry.batch);
        }
        let (header, body) = frame.split_at_mut(HEADER);
        header[..8].copy_from_slice(&self.generation.to_le_bytes());
        header[8..12].copy_from_slice(&(body.len() as u32).to_le_bytes());
        let checksum = checksum(&header[..12], body);
        header[12..].copy_from_slice(&checksum.to_le_bytes());
        Ok(self.file.write(self.offset as u64, frame)?)
    }
}

/// Whether bytes that are no sound frame began as one of this generation: they name it, or are sound once they do.
fn is_broken_frame(bytes: &mut [u8], generation: u64) -> bool {
    let Some(named) = bytes.first_chunk_mut() else { return false };
    std::mem::replace(named, generation.to_le_bytes()) == generation.to_le_bytes()
        || frame_from(bytes, generation).is_some()
}

/// The generation and body of a sound frame that is of `generation` or one that could have followed it.
fn frame_from(bytes: &[u8], generation: u64) -> Option<(u64, &[u8])> {
    let (found, rest) = bytes.split_first_chunk()?;
    let (length, rest) = rest.split_first_chunk()?;
    let (stored, rest) = rest.split_first_chunk()?;
    let found = Some(u64::from_le_bytes(*found)).filter(|found| found.wrapping_sub(generation) < 1 << 24)?;
    let body = rest.get(..u32::from_le_bytes(*length) as usize)?;
    (checksum(&bytes[..12], body) == u32::from_le_bytes(*stored)).then_some((found, body))
}

fn checksum(header: &[u8], body: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(header);
    hasher.update(body);
    hasher.finalize()
}
