//! Streams a snapshot from the leader's disk to a follower's, a piece at a time.

use std::io::{self, BufReader, BufWriter, Seek, Write};
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;
use tupled_journal::DiskGuard;

use super::frames::Connection;
use super::message::{Answer, Question};
use crate::storage::{Image, Mark, Raft, aside};
use crate::types::Vote;

const PIECE: usize = 256 << 10;

/// While it installs, the follower says this often that it is still there.
const PROGRESS: Duration = Duration::from_millis(400);

/// Gives the follower's vote, once it has installed the snapshot.
pub(super) async fn send(mut link: Connection, vote: Vote, mut image: Image) -> io::Result<Vote> {
    let room = image.room_to_install()?;
    link.send(&Question::Snapshot(vote, image.mark.clone(), room)).await?;
    if !matches!(link.receive().await?, Answer::Done) {
        return Err(io::Error::new(io::ErrorKind::StorageFull, lack_of_room(room)));
    }
    let (sender, mut pieces) = mpsc::channel(4);
    let reading = tokio::task::spawn_blocking(move || {
        let mut out = BufWriter::with_capacity(PIECE, Pipe(sender));
        image.write_to(&mut out).and_then(|()| out.flush())
    });
    while let Some(piece) = pieces.recv().await {
        link.send(&piece).await?;
    }
    reading.await??;
    link.send(&Bytes::new()).await?;
    loop {
        match link.receive().await? {
            Answer::Installed(vote) => return Ok(vote),
            Answer::Done => {}
            _ => return Err(io::Error::other("the node could not install the snapshot")),
        }
    }
}

/// Running out of room halfway would stop the node.
pub(crate) fn has_room(guard: &DiskGuard, room: u64) -> bool {
    guard.measure();
    let fits = guard.free() >= room;
    if !fits {
        tracing::warn!("this node cannot catch up: {}", lack_of_room(room));
    }
    fits
}

fn lack_of_room(room: u64) -> String {
    format!(
        "its disk lacks the {} MiB that a snapshot needs; free some room there, take or purge entries, or start it \
         with an empty folder and run `tupled cluster add`",
        room.div_ceil(1 << 20)
    )
}

/// The snapshot waits in an unnamed file until it is whole, so a broken transfer leaves nothing behind.
pub(crate) async fn receive(link: &mut Connection, raft: &Raft, dir: &Path, vote: Vote, mark: Mark) -> io::Result<()> {
    let mut spool = tokio::fs::File::from_std(tempfile::tempfile_in(dir)?);
    link.send(&Answer::Done).await?;
    link.reader.silence *= 4;
    loop {
        let piece: Bytes = link.receive().await?;
        if piece.is_empty() {
            break;
        }
        spool.write_all(&piece).await?;
    }
    spool.flush().await?;
    let mut file = spool.into_std().await;
    let mut install = std::pin::pin!(async {
        let verify = move || {
            file.rewind()?;
            tupled_journal::verify_backup(&mut BufReader::new(&file)).map_err(io::Error::other).map(|_| file)
        };
        let image = Image::received(mark, aside(verify).await?);
        raft.install_full_snapshot(vote, image.into()).await.map_err(io::Error::other)
    });
    loop {
        match tokio::time::timeout(PROGRESS, &mut install).await {
            Ok(response) => return link.send(&Answer::Installed(response?.vote)).await,
            Err(_) => link.send(&Answer::Done).await?,
        }
    }
}

struct Pipe(mpsc::Sender<Bytes>);

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(PIECE)];
        if !piece.is_empty() {
            self.0.blocking_send(Bytes::copy_from_slice(piece)).map_err(|_| io::ErrorKind::BrokenPipe)?;
        }
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
