//! What a token file holds: a JSON object for each token, with its hash and permissions, and comments.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use tupled_model::access::{Access, Right};
use tupled_model::error::clip;
use tupled_model::topic::check_filter;
use tupled_model::type_name::check_type_name;

use super::digest::Digest;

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
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    topics: Vec<String>,
}

pub(crate) struct Token {
    pub digest: Digest,
    pub access: Access,
    /// Where it is in the text.
    pub place: Range<usize>,
}

pub(crate) struct Contents {
    pub text: String,
    /// Only those that are beyond doubt.
    pub tokens: Vec<Token>,
    /// The number of the first line that is not understood, and why.
    pub fault: Option<(usize, String)>,
}

impl Contents {
    pub fn parse(bytes: &[u8]) -> Contents {
        let text = encoding_rs::UTF_8.decode(bytes).0.into_owned();
        let (mut tokens, mut first_fault, mut rest) = (Vec::<Token>::new(), None, text.trim_start());
        while !rest.is_empty() {
            let (start, mut length) = (text.len() - rest.len(), rest.find('\n').unwrap_or(rest.len()));
            if !rest.starts_with('#') && !rest.starts_with("//") {
                match parse_token(rest) {
                    Ok((digest, access, end)) => {
                        length = end;
                        tokens.push(Token { digest, access, place: start..start + end });
                        if tokens.iter().filter(|token| token.clashes_with(&tokens[tokens.len() - 1])).count() > 1 {
                            first_fault.get_or_insert((start, "an earlier line has the same name or hash".into()));
                        }
                    }
                    Err(fault) => _ = first_fault.get_or_insert((start, fault)),
                }
            }
            rest = rest[length..].trim_start();
        }
        if first_fault.is_some() {
            // Either of two lines may be the one that was meant to narrow the token.
            let is_alone = |token: &Token| tokens.iter().filter(|other| other.clashes_with(token)).count() == 1;
            let mut kept = tokens.iter().map(is_alone).collect::<Vec<_>>().into_iter();
            tokens.retain(|_| kept.next() == Some(true));
        }
        let fault = first_fault.map(|(start, fault)| (text[..start].matches('\n').count() + 1, fault));
        Contents { text, tokens, fault }
    }

    /// The text with one more token.
    pub fn with(self, digest: Digest, Access { name, rights, spaces, types, graphs, topics }: Access) -> String {
        let line = Line { name, sha256: digest.to_hex(), allow: rights, spaces, types, graphs, topics };
        let line = serde_json::to_string(&line).expect("it is only strings and lists");
        let gap = if self.text.is_empty() || self.text.ends_with('\n') { "" } else { "\n" };
        format!("{}{gap}{line}\n", self.text)
    }

    /// The text without a token, or a comment beside it.
    pub fn without(&self, token: &Token) -> String {
        let (before, after) = (&self.text[..token.place.start], &self.text[token.place.end..]);
        let beside = after.split_inclusive('\n').next().filter(|beside| !beside.trim_start().starts_with('{'));
        [before.trim_end_matches([' ', '\t']), &after[beside.map_or(0, str::len)..]].concat()
    }
}

impl Token {
    fn clashes_with(&self, other: &Token) -> bool {
        self.digest == other.digest || self.access.name == other.access.name
    }
}

/// The token at the start of `text`, and its length.
fn parse_token(text: &str) -> Result<(Digest, Access, usize), String> {
    let mut lines = serde_json::Deserializer::from_str(text).into_iter();
    // serde's message would quote the line, which may be a token that was pasted here by mistake.
    let Some(Ok(Line { name, sha256, allow, spaces, types, graphs, topics })) = lines.next() else {
        let members = "name, sha256 and allow, and perhaps spaces, types, graphs and topics";
        return Err(format!("expected a comment that starts with #, or a JSON object of {members}"));
    };
    let digest = Digest::from_hex(&sha256).ok_or("sha256 must be 64 hex digits")?;
    let access = Access { name, rights: allow, spaces, types, graphs, topics };
    check(&access).map(|()| (digest, access, lines.byte_offset()))
}

pub(super) fn check(access: &Access) -> Result<(), String> {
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
    access.topics.iter().try_for_each(|filter| check_filter(filter).map_err(|error| error.message))?;
    access.types.iter().try_for_each(|name| check_type_name(name).map_err(|error| error.message))
}
