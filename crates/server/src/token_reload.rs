//! Applies changes to the token file while the server runs.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use crate::shared::Shared;
use crate::tokens::{self, Contents, Keyring, Token, TokenFileError};

const INTERVAL: Duration = Duration::from_millis(250);

pub(crate) fn load(path: &Path) -> Result<Keyring, TokenFileError> {
    tokens::read(path).map(|contents| keyring(contents.tokens))
}

fn keyring(tokens: Vec<Token>) -> Keyring {
    tokens.into_iter().map(|token| (token.digest, Arc::new(token.access))).collect()
}

/// Compares contents, since times and sizes can repeat, and change notices miss swapped links and network disks.
pub(crate) async fn follow(path: PathBuf, shared: Arc<Shared>, mut reloads: watch::Receiver<()>) {
    let (mut seen, mut handled) = (None, None);
    loop {
        let is_asked = tokio::select! {
            Ok(()) = reloads.changed() => true,
            () = tokio::time::sleep(INTERVAL) => false,
        };
        let found = tokio::fs::read(&path).await.map_err(|fault| fault.kind());
        // An editor may be halfway through saving, so a change counts once it has been read twice.
        if is_asked || (seen.as_ref() == Some(&found) && handled.as_ref() != Some(&found)) {
            apply(&path, &found, &shared);
            handled = Some(found.clone());
        }
        seen = Some(found);
    }
}

/// A token works only while the file can be seen to grant it, whatever else is wrong with the file.
fn apply(path: &Path, found: &Result<Vec<u8>, ErrorKind>, shared: &Shared) {
    let tokens = match found.as_deref().map(Contents::parse) {
        Ok(Contents { tokens, fault, .. }) => {
            if let Some((line, fault)) = fault {
                let fault = TokenFileError::Malformed { path: path.into(), line, fault };
                tracing::error!(fault = ?fault.to_string(), "only the tokens on sound lines are accepted");
            }
            tokens
        }
        Err(&kind) => {
            let fault = TokenFileError::Io { path: path.into(), fault: kind.into() };
            tracing::error!(fault = ?fault.to_string(), "no token is accepted until the file can be read");
            Vec::new()
        }
    };
    let (count, keyring) = (tokens.len(), Some(keyring(tokens)));
    if shared.status.borrow().keyring != keyring {
        shared.status.send_modify(|status| status.keyring = keyring);
        tracing::info!(tokens = count, "the token file has changed");
    }
}
