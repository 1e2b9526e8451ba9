//! Finds what keeps a program from running, before there is an entry to try it on.

use std::ffi::OsStr;
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use crate::failure::{Failure, Outcome};

/// As much of a script's first line as Linux reads.
const HEAD: u64 = 256;

pub fn check(program: &OsStr) -> Outcome {
    let cause = match find(program) {
        Some(path) => script_fault(&path),
        None if !is_path(program) => {
            Some("it is not on PATH. No shell is involved; for one, write -- sh -c '…'".into())
        }
        None if Path::new(program).is_file() => Some("it is not executable; mend that with chmod +x".into()),
        None => Some("there is no such executable file".into()),
    };
    cause.map_or(Ok(()), |cause| Err(cannot_run(program, cause)))
}

pub fn cannot_run(program: &OsStr, cause: impl Display) -> Failure {
    Failure::invalid(format!("cannot run {program:?}: {cause}"))
}

fn is_path(program: &OsStr) -> bool {
    program.as_bytes().contains(&b'/')
}

fn runs(path: &Path) -> bool {
    path.is_file() && access(path, Access::EXEC_OK).is_ok()
}

fn find(program: &OsStr) -> Option<PathBuf> {
    if is_path(program) {
        return runs(program.as_ref()).then(|| program.into());
    }
    let folders = std::env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
    std::env::split_paths(&folders).map(|folder| folder.join(program)).find(|path| runs(path))
}

/// The system blames the script for a missing interpreter, and `env` would fail every attempt of every entry.
fn script_fault(path: &Path) -> Option<String> {
    let mut head = Vec::new();
    File::open(path).and_then(|file| file.take(HEAD).read_to_end(&mut head)).ok()?;
    if head.starts_with("\u{FEFF}#!".as_bytes()) {
        return Some("a byte-order mark hides its #! line; save it as UTF-8 without one".into());
    }
    let line = head.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
    let words = line.split(|byte| b" \t".contains(byte)).filter(|word| !word.is_empty()).map(OsStr::from_bytes);
    let is_name = |word: &OsStr| !word.as_bytes().starts_with(b"-") && !word.as_bytes().contains(&b'=');
    let missing = match words.collect::<Vec<_>>()[..] {
        [interpreter, ..] if !runs(interpreter.as_ref()) => interpreter,
        [env, name] if Path::new(env).ends_with("env") && is_name(name) && find(name).is_none() => name,
        _ => return None,
    };
    let cause = match missing.as_bytes().ends_with(b"\r") {
        true => r", since the \r of a Windows line end is taken as part of the name; save the script with LF line ends",
        false => "",
    };
    Some(format!("its interpreter {missing:?} is missing{cause}"))
}
