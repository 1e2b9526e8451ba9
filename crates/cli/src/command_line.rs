//! Two spellings that people expect and clap cannot describe.

use std::ffi::OsString;

use tupled_model::operation::Op;
use tupled_model::parameter::Kind;

use crate::connection;

pub fn normalize(mut words: Vec<OsString>) -> Vec<OsString> {
    put_command_first(&mut words);
    join_booleans(&mut words);
    words
}

/// `tupled --space a count` is `tupled count --space a`. The options cannot be global, because
/// `token add --space` means something else.
fn put_command_first(words: &mut [OsString]) {
    let mut command = 1;
    while let Some(option) = words.get(command).and_then(|word| word.to_str()?.strip_prefix("--")) {
        let (name, length) = option.split_once('=').map_or((option, 2), |(name, _)| (name, 1));
        if !connection::OPTIONS.contains(&name) {
            return;
        }
        command += length;
    }
    if command < words.len() {
        words[1..=command].rotate_right(1);
    }
}

/// `--retry false` is `--retry=false`, while `--dry-run job` leaves `job` to be the type.
fn join_booleans(words: &mut Vec<OsString>) {
    let Some(op) = words.get(1).and_then(|word| Op::from_name(word.as_encoded_bytes())) else { return };
    let is_boolean = |word: &OsString| {
        let name = word.to_str().and_then(|word| word.strip_prefix("--")).unwrap_or_default().replace('-', "_");
        op.describe().options().any(|param| param.kind() == Kind::Boolean && param.name() == name)
    };
    let mut at = 2;
    while at + 1 < words.len() && words[at] != "--" {
        if is_boolean(&words[at]) && (words[at + 1] == "true" || words[at + 1] == "false") {
            let value = words.remove(at + 1);
            words[at].push("=");
            words[at].push(value);
        }
        at += 1;
    }
}
