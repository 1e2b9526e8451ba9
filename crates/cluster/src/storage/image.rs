//! The spaces at one committed entry: a snapshot, or a backup.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::sync::Arc;

use tupled_journal::{Replay, Store, StoreError, View};
use tupled_model::time::Now;

use super::access::{aside, or_stop};
use super::mark::Mark;
use crate::types::position;
use crate::wire::Wire;

pub(crate) struct Image {
    pub mark: Mark,
    source: Source,
}

enum Source {
    /// Nothing is copied until somebody reads it. The store must outlive its view.
    Stored { view: Box<View>, _store: Arc<Store> },
    /// In the format of a backup.
    Received(File),
}

impl Image {
    /// The log must be on disk as far as the mark, and folded no further.
    pub(super) async fn stored(store: &Arc<Store>, mark: Mark) -> Image {
        let store = store.clone();
        // A view waits for any compaction to end.
        let source = aside(move || Source::Stored { view: Box::new(or_stop(store.view())), _store: store }).await;
        Image { mark, source }
    }

    pub fn received(mark: Mark, file: File) -> Image {
        Image { mark, source: Source::Received(file) }
    }

    pub fn room_to_install(&self) -> io::Result<u64> {
        match &self.source {
            Source::Received(file) => Ok(2 * file.metadata()?.len()),
            Source::Stored { view, .. } => view.room_to_install().map_err(io::Error::other),
        }
    }

    /// Streams it as a backup. It blocks.
    pub fn write_to(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let Image { mark, source } = self;
        match source {
            Source::Received(file) => file.rewind().and_then(|()| io::copy(file, out)).map(drop),
            Source::Stored { view, .. } => match view.snapshot(position(mark.applied), &|at| mark.counts(at), out) {
                Ok(_) => Ok(()),
                Err(StoreError::Stream(error)) => Err(error),
                Err(other) => Err(io::Error::other(other)),
            },
        }
    }

    /// Makes it the store's checkpoint, and gives the mark that goes with that. It blocks.
    pub(super) fn install(mut self, store: &Store) -> Result<Mark, StoreError> {
        let mark = Mark { skipped: Vec::new(), ..self.mark.clone() };
        let mut file = match self.source {
            Source::Received(file) => file,
            Source::Stored { .. } => self.spool().map_err(StoreError::Stream)?,
        };
        file.rewind().map_err(StoreError::Stream)?;
        store.install(
            position(mark.applied),
            &mark.encode(),
            &mut BufReader::with_capacity(1 << 20, ReadOnce(file)),
        )?;
        // Folding will replace the checkpoint's note.
        mark.write(store);
        Ok(mark)
    }

    fn spool(&mut self) -> io::Result<File> {
        let mut out = BufWriter::new(tempfile::tempfile()?);
        self.write_to(&mut out)?;
        Ok(out.into_inner()?)
    }
}

/// A file that gives its room back as it is read, so that the disk never holds a snapshot twice.
struct ReadOnce(File);

impl Read for ReadOnce {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(out)?;
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::{FallocateFlags, fallocate};
            // Not every file system can.
            _ = fallocate(
                &self.0,
                FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE,
                0,
                (&self.0).stream_position()?,
            );
        }
        Ok(length)
    }
}

/// Replays the store as far as the mark, and gives the newest time in it. It blocks.
pub(super) fn replay(store: &Store, mark: &Mark, into: &mut dyn Replay) -> Result<Now, StoreError> {
    store.view()?.replay(position(mark.applied), &|entry| mark.counts(entry), into)
}
