//! Applies changes to the token file while the server runs.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::file::{self, Tokens};
use super::{Keyring, TokenFileError};
use crate::shared::Shared;

const INTERVAL: Duration = Duration::from_millis(250);

pub(crate) fn load(path: &Path) -> Result<Keyring, TokenFileError> {
    file::read(path).map(keyring)
}

fn keyring(tokens: Tokens) -> Keyring {
    tokens.into_iter().map(|(digest, access)| (digest, Arc::new(access))).collect()
}

/// Compares contents, since times and sizes can repeat, and change notices miss swapped links and network disks.
pub(crate) async fn follow(path: PathBuf, shared: Arc<Shared>) {
    let (mut seen, mut handled) = (None, None);
    loop {
        tokio::time::sleep(INTERVAL).await;
        let found = Some(tokio::fs::read(&path).await.map_err(|fault| fault.kind()));
        // An editor may be halfway through saving, so a change counts once it has been read twice.
        if found != seen {
            seen = found;
        } else if found != handled {
            found.iter().for_each(|contents| apply(&path, contents, &shared));
            handled = found;
        }
    }
}

fn apply(path: &Path, contents: &Result<Vec<u8>, ErrorKind>, shared: &Shared) {
    let tokens = match contents {
        Ok(bytes) => file::parse(path, bytes),
        Err(ErrorKind::NotFound) => Ok(Tokens::new()),
        Err(kind) => Err(TokenFileError::Io { path: path.into(), fault: (*kind).into() }),
    };
    match tokens.map(keyring) {
        Ok(keyring) => {
            let count = keyring.len();
            let keyring = Some(keyring);
            if shared.status.borrow().keyring != keyring {
                shared.status.send_modify(|status| status.keyring = keyring);
                tracing::info!(tokens = count, "the token file has changed");
            }
        }
        Err(fault) => tracing::error!(fault = ?fault.to_string(), "the tokens last read stay in force"),
    }
}
