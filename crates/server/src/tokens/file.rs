//! Reads and edits the token file.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tupled_model::access::Access;
use tupled_model::error::clip;

use super::digest::Digest;
use super::text::{Contents, check};

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TokenFileError {
    #[error("there is no token file {0:?}; make it with `tupled token add NAME --file {0:?} --allow admin`")]
    Missing(PathBuf),
    #[error("cannot use the token file {}: {fault}", path.display())]
    Io { path: PathBuf, fault: io::Error },
    #[error("{}, line {line}: {fault}; mend or delete that line", path.display())]
    Malformed { path: PathBuf, line: usize, fault: String },
    #[error("{0}")]
    Invalid(String),
    #[error("there is already a token named {0}; remove it first, or choose another name")]
    Taken(String),
    #[error("there is no token named {0:?}; `tupled token list` shows the names")]
    Unknown(String),
}

/// Makes a token with these permissions, and the file if there is none. The token is stored nowhere.
pub fn add(path: &Path, access: Access) -> Result<String, TokenFileError> {
    check(&access).map_err(TokenFileError::Invalid)?;
    let mut secret = [0; 32];
    getrandom::fill(&mut secret).map_err(|fault| io_error(path, io::Error::other(fault.to_string())))?;
    let token = format!("tupled_{}", hex::encode(secret));
    edit(path, |found| {
        let contents = match found {
            Err(TokenFileError::Missing(_)) => Contents::parse(b""),
            found => found?,
        };
        if contents.tokens.iter().any(|known| known.access.name == access.name) {
            return Err(TokenFileError::Taken(access.name));
        }
        Ok(contents.with(Digest::of(token.as_bytes()), access))
    })?;
    Ok(token)
}

pub fn remove(path: &Path, name: &str) -> Result<(), TokenFileError> {
    edit(path, |found| {
        let contents = found?;
        let token = contents.tokens.iter().find(|known| known.access.name == name);
        Ok(contents.without(token.ok_or_else(|| TokenFileError::Unknown(clip(name).into()))?))
    })
}

pub fn list(path: &Path) -> Result<Vec<Access>, TokenFileError> {
    Ok(read(path)?.tokens.into_iter().map(|token| token.access).collect())
}

/// Refuses a file with any fault.
pub(crate) fn read(path: &Path) -> Result<Contents, TokenFileError> {
    let mut contents = match fs::read(path) {
        Ok(bytes) => Contents::parse(&bytes),
        Err(fault) if fault.kind() == io::ErrorKind::NotFound => return Err(TokenFileError::Missing(path.into())),
        Err(fault) => return Err(io_error(path, fault)),
    };
    match contents.fault.take() {
        Some((line, fault)) => Err(TokenFileError::Malformed { path: path.into(), line, fault }),
        None => Ok(contents),
    }
}

fn edit(
    path: &Path,
    change: impl FnOnce(Result<Contents, TokenFileError>) -> Result<String, TokenFileError>,
) -> Result<(), TokenFileError> {
    // A link to the file stays a link.
    let target =
        fs::canonicalize(path).or_else(|_| std::path::absolute(path)).map_err(|fault| io_error(path, fault))?;
    let folder = target.parent().unwrap_or(&target);
    // The file is about to be replaced, so it is the folder's lock that keeps two edits apart.
    let lock = File::open(folder).and_then(|lock| lock.lock().map(|()| lock)).map_err(|fault| io_error(path, fault))?;
    let text = change(read(path))?;
    replace(&target, folder, &text).and_then(|()| lock.sync_all()).map_err(|fault| io_error(path, fault))
}

fn replace(target: &Path, folder: &Path, text: &str) -> io::Result<()> {
    // Only its owner can read a new temporary file.
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    // When root edits a service's file, the service must still be able to read it.
    if let Ok(old) = fs::metadata(target) {
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            fchown(file.as_file(), Some(old.uid()), Some(old.gid()))?;
        }
        file.as_file().set_permissions(old.permissions())?;
    }
    file.as_file().sync_all()?;
    file.persist(target)?;
    Ok(())
}

fn io_error(path: &Path, fault: io::Error) -> TokenFileError {
    TokenFileError::Io { path: path.into(), fault }
}
