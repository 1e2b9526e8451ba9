//! The token file: one JSON object a line, holding a token's hash and permissions.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tupled_engine::access::{Access, Right};
use tupled_engine::error::clip;
use tupled_engine::type_name::check_type_name;

use super::Digest;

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

/// Unknown members are refused, because ignoring a misspelt bound would widen the token.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    name: String,
    sha256: String,
    allow: Vec<Right>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    spaces: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    types: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    graphs: Vec<String>,
}

pub(super) type Tokens = Vec<(Digest, Access)>;

/// Makes a token with these permissions, and the file if there is none. The token is stored nowhere.
pub fn add(path: &Path, access: Access) -> Result<String, TokenFileError> {
    check(&access).map_err(TokenFileError::Invalid)?;
    let mut secret = [0; 32];
    getrandom::fill(&mut secret).map_err(|fault| io_error(path, io::Error::other(fault.to_string())))?;
    let token = format!("tupled_{}", hex::encode(secret));
    edit(path, |found| {
        let mut tokens = match found {
            Err(TokenFileError::Missing(_)) => Vec::new(),
            found => found?,
        };
        if tokens.iter().any(|(_, known)| known.name == access.name) {
            return Err(TokenFileError::Taken(access.name));
        }
        tokens.push((Digest::of(token.as_bytes()), access));
        Ok(tokens)
    })?;
    Ok(token)
}

pub fn remove(path: &Path, name: &str) -> Result<(), TokenFileError> {
    edit(path, |found| {
        let mut tokens = found?;
        let position = tokens.iter().position(|(_, known)| known.name == name);
        tokens.remove(position.ok_or_else(|| TokenFileError::Unknown(clip(name).into()))?);
        Ok(tokens)
    })
}

pub fn list(path: &Path) -> Result<Vec<Access>, TokenFileError> {
    Ok(read(path)?.into_iter().map(|(_, access)| access).collect())
}

pub(super) fn read(path: &Path) -> Result<Tokens, TokenFileError> {
    match fs::read(path) {
        Ok(bytes) => parse(path, &bytes),
        Err(fault) if fault.kind() == io::ErrorKind::NotFound => Err(TokenFileError::Missing(path.into())),
        Err(fault) => Err(io_error(path, fault)),
    }
}

pub(super) fn parse(path: &Path, bytes: &[u8]) -> Result<Tokens, TokenFileError> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let mut tokens = Tokens::new();
    for (index, text) in bytes.split(|&byte| byte == b'\n').enumerate() {
        if text.trim_ascii().is_empty() {
            continue;
        }
        let malformed = |fault: String| TokenFileError::Malformed { path: path.into(), line: index + 1, fault };
        // serde's message would quote the line, which may be a token that was pasted here by mistake.
        let Line { name, sha256, allow, spaces, types, graphs } = serde_json::from_slice(text).map_err(|fault| {
            let members = "name, sha256 and allow, and perhaps spaces, types and graphs";
            malformed(format!("at column {}, expected a JSON object of {members}", fault.column()))
        })?;
        let digest = Digest::from_hex(&sha256).ok_or_else(|| malformed("sha256 must be 64 hex digits".into()))?;
        let access = Access { name, rights: allow, spaces, types, graphs };
        check(&access).map_err(malformed)?;
        if tokens.iter().any(|(known, holder)| *known == digest || holder.name == access.name) {
            return Err(malformed("an earlier line has the same name or hash".into()));
        }
        tokens.push((digest, access));
    }
    Ok(tokens)
}

fn check(access: &Access) -> Result<(), String> {
    let spelled_with = |text: &str, signs: &[u8]| {
        (1..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || signs.contains(&byte))
    };
    if !spelled_with(&access.name, b"_-.@") {
        return Err("a token's name is 1 to 64 of A-Z, a-z, 0-9, _, -, . and @".into());
    }
    if access.rights.is_empty() {
        return Err("a token must allow at least one of read, write, take, remote and admin".into());
    }
    if let Some(glob) = access.spaces.iter().find(|glob| !spelled_with(glob, b"_-*?")) {
        return Err(format!("{:?} can match no space; use the letters of a space's name, * and ?", clip(glob)));
    }
    if access.graphs.iter().any(String::is_empty) {
        return Err("a graph prefix cannot be empty".into());
    }
    access.types.iter().try_for_each(|name| check_type_name(name).map_err(|error| error.message))
}

fn edit(
    path: &Path,
    change: impl FnOnce(Result<Tokens, TokenFileError>) -> Result<Tokens, TokenFileError>,
) -> Result<(), TokenFileError> {
    // A link to the file stays a link.
    let target =
        fs::canonicalize(path).or_else(|_| std::path::absolute(path)).map_err(|fault| io_error(path, fault))?;
    let folder = target.parent().unwrap_or(&target);
    // The file is about to be replaced, so it is the folder's lock that keeps two edits apart.
    let lock = File::open(folder).and_then(|lock| lock.lock().map(|()| lock)).map_err(|fault| io_error(path, fault))?;
    let tokens = change(read(path))?;
    replace(&target, folder, tokens).and_then(|()| lock.sync_all()).map_err(|fault| io_error(path, fault))
}

fn replace(target: &Path, folder: &Path, tokens: Tokens) -> io::Result<()> {
    // Only its owner can read a new temporary file.
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    for (digest, Access { name, rights, spaces, types, graphs }) in tokens {
        let line = Line { name, sha256: hex::encode(digest.0), allow: rights, spaces, types, graphs };
        writeln!(file, "{}", serde_json::to_string(&line)?)?;
    }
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
