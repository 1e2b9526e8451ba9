//! `GET /v1/backup`: everything in the server, streamed while it serves.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use futures_util::{StreamExt, stream};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc};

use tupled_model::error::{Code, Error, Exceeded};

use super::response::Refusal;
use crate::login::Login;
use crate::shared::Shared;

const AT_ONCE: usize = 2;
const PIECE: usize = 64 << 10;

pub(super) fn route() -> MethodRouter<Arc<Shared>> {
    let turns = Arc::new(Semaphore::new(AT_ONCE));
    get(async move |State(shared): State<Arc<Shared>>, Extension(login): Extension<Login>| {
        send(&shared, login, turns.clone()).await
    })
}

async fn send(shared: &Shared, login: Login, turns: Arc<Semaphore>) -> Result<Response, Refusal> {
    let access = login.access()?;
    if !access.is_full() {
        let message =
            "a backup holds everything, so it needs an admin token with no bound on spaces, types, graphs or topics";
        return Err(Error::new(Code::NoPerm, message).into());
    }
    let source = shared.extensions.iter().find_map(|extension| extension.backup());
    let source = source.ok_or_else(|| Error::new(Code::NotFound, "this server was built without backups"))?;
    let turn = turns.try_acquire_owned().map_err(|_| {
        Error::limit(Exceeded::Count, format!("{AT_ONCE} backups are already being taken; try again when one ends"))
    })?;
    tracing::info!(by = access.name, "taking a backup");

    let (sender, mut pieces) = mpsc::channel(4);
    let mut pipe = Pipe { sender, runtime: Handle::current(), patience: shared.config.request_timeout };
    let writer = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        let mut out = BufWriter::with_capacity(PIECE, &mut pipe);
        let written = source(&mut out).and_then(|()| out.flush());
        // Dropping the writer would send the remains of a failed backup.
        let _ = out.into_parts();
        written.inspect_err(|fault| tracing::warn!(%fault, "a backup was not completed"))
    });
    let outcome = async { writer.await.unwrap_or_else(|fault| Err(io::Error::other(fault))) };
    let Some(first) = pieces.recv().await else {
        let fault = outcome.await.err().unwrap_or(io::ErrorKind::UnexpectedEof.into());
        return Err(Error::new(Code::TryAgain, format!("the backup could not be taken: {fault}")).into());
    };
    // A failure from here on breaks the connection, so that no client takes a part for the whole.
    let ending = stream::once(async { outcome.await.map(|()| Bytes::new()) });
    let rest = stream::unfold((pieces, login), async |(mut pieces, mut login)| {
        // Dropping the pieces makes the writer fail.
        let piece = tokio::select! {
            biased;
            _ = login.revoked() => None,
            piece = pieces.recv() => piece,
        };
        Some((piece?, (pieces, login)))
    });
    let body = stream::iter([first]).chain(rest).map(Ok).chain(ending);
    let headers =
        [(CONTENT_TYPE, "application/octet-stream"), (CONTENT_DISPOSITION, "attachment; filename=\"tupled.backup\"")];
    Ok((headers, Body::from_stream(body)).into_response())
}

/// Carries bytes from the thread that writes a backup to the connection, and gives up on a client that stalls.
struct Pipe {
    sender: mpsc::Sender<Bytes>,
    runtime: Handle,
    patience: Duration,
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(PIECE)];
        let sent = self.runtime.block_on(self.sender.send_timeout(Bytes::copy_from_slice(piece), self.patience));
        sent.map(|()| piece.len()).map_err(|_| io::Error::other("the client stopped reading"))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
