//! Values on the command line: JSON, `@file`, `-` for standard input, or `name=value` pairs.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tupled_model::error::{Error, Exceeded};
pub use tupled_model::json::text::{elements, field, members, plain, quoted};
use tupled_model::json::{self, Json};
use tupled_model::time::Span;

use crate::failure::{Failure, Outcome};
use crate::pairs::{self, is_pair};
use crate::{output, text};

/// Stops `@/dev/zero` from filling memory. It is well above what a server takes by default.
const LONGEST_FILE: u64 = 1 << 30;

/// Compact JSON from the words given for `name`. No words make `{}`.
pub fn json(name: &str, words: &[String]) -> Outcome<String> {
    let text = match words {
        [word] if word == "-" || word.starts_with('@') => text(name, word)?,
        [word] if !is_pair(word) => word.clone(),
        words => pairs::object(words).map_err(|error| error.within(name))?,
    };
    match json::compact(text.as_bytes(), json::DEEPEST) {
        Ok(compact) => Ok(compact.into_owned()),
        Err(mut error) => {
            if matches!(words, [word] if *word == text && !word.trim_start().starts_with(['{', '['])) {
                error.message += ". Give JSON, name=value pairs, @file, or - for standard input";
            }
            Err(error.within(name).into())
        }
    }
}

/// As [`json`], refusing the pairs that were meant as another test than the one that they spell.
pub fn pattern(name: &str, words: &[String]) -> Outcome<String> {
    let pattern = json(name, words)?;
    let mut pairs = words.iter().filter(|word| is_pair(word) && !word.starts_with('@'));
    pairs.try_for_each(|pair| pairs::check_test(pair)).map_err(|error| error.within(name))?;
    Ok(pattern)
}

/// One array from an option that may be repeated, each time with a value or an array of them.
pub fn array(name: &str, words: &[String]) -> Outcome<String> {
    let mut all = Vec::new();
    for word in words {
        let given = json(name, std::slice::from_ref(word))?;
        let given = Json::new(&given);
        let each = if given.is_array() { given.elements().collect() } else { vec![given] };
        all.extend(each.into_iter().map(|value| value.text().to_owned()));
    }
    Ok(format!("[{}]", all.join(",")))
}

/// Any JSON value from a word or the file that it names. What does not parse is text.
pub fn any(name: &str, word: &str) -> Outcome<String> {
    text(name, word).map(|text| json_or_text(&text))
}

pub fn json_or_text(text: &str) -> String {
    json::check(text, json::DEEPEST).map_or_else(|_| quoted(text), Into::into)
}

/// A JSON array of ids, from words or files that each hold such an array, or ids with commas or white space between.
pub fn ids(name: &str, words: &[String]) -> Outcome<String> {
    let mut all = Vec::new();
    for word in words {
        let given = text(name, word)?;
        if given.trim_start().starts_with('[') {
            let list = json::compact(given.as_bytes(), json::DEEPEST).map_err(|error| error.within(name))?;
            all.extend(Json::new(&list).elements().map(|id| id.text().to_owned()));
        } else if given.split(',').any(|part| part.trim().is_empty()) {
            return Err(Failure::invalid(format!(
                "{name} has an empty id, as from a variable that is not set; for none at all, give []"
            )));
        } else {
            all.extend(given.split(',').flat_map(str::split_whitespace).map(quoted));
        }
    }
    Ok(format!("[{}]", all.join(",")))
}

/// The bytes of the file that the word names.
pub fn bytes(name: &str, word: &str) -> Outcome<Vec<u8>> {
    if word != "-" && !word.starts_with('@') {
        return Err(Failure::invalid(format!("{name}: give @file, or - for standard input")));
    }
    load(name, word, |from, bytes| from.read_to_end(bytes).map(drop)).map(|(_, bytes)| bytes)
}

/// The word itself, or the text of the file that it names.
pub fn text(name: &str, word: &str) -> Outcome<String> {
    text_by(name, word, |bytes| {
        let text = str::from_utf8(bytes)
            .map_err(|fault| format!("it is not UTF-8, at byte {}; save it as UTF-8", fault.valid_up_to() + 1))?;
        Ok(text.trim_start_matches('\u{FEFF}').to_owned())
    })
}

/// The same for RDF, which may declare its encoding.
pub fn rdf(name: &str, word: &str) -> Outcome<String> {
    text_by(name, word, |bytes| tupled_rdf::decode(bytes).map(String::from).map_err(|error| error.message))
}

fn text_by(name: &str, word: &str, decode: fn(&[u8]) -> Result<String, String>) -> Outcome<String> {
    let is_turtle =
        word.split_once(char::is_whitespace).is_some_and(|(first, _)| ["@prefix", "@base"].contains(&first));
    if is_turtle || (word != "-" && !word.starts_with('@')) {
        return Ok(word.to_owned());
    }
    let (source, bytes) = load(name, word, |from, bytes| text::copy_as_utf8(from, bytes))?;
    decode(&bytes).map_err(|fault| Failure::invalid(format!("{name}: {source}: {fault}")))
}

/// Reads `@file` or `-`, and gives its name for messages too.
fn load<'a>(
    name: &str,
    word: &'a str,
    copy: fn(&mut dyn Read, &mut Vec<u8>) -> io::Result<()>,
) -> Outcome<(&'a str, Vec<u8>)> {
    let mut bytes = Vec::new();
    let (source, copied) = match word.strip_prefix('@') {
        Some(path) => (path, File::open(path).and_then(|file| copy(&mut file.take(LONGEST_FILE), &mut bytes))),
        None => ("standard input", copy(&mut standard_input(name)?.take(LONGEST_FILE), &mut bytes)),
    };
    copied.map_err(|error| Failure::invalid(format!("{name}: cannot read {source}: {error}")))?;
    if bytes.len() as u64 >= LONGEST_FILE {
        return Err(Error::limit(Exceeded::Size, format!("{name}: {source} is over 1 GiB")).into());
    }
    Ok((source, bytes))
}

/// A second value would find it empty, which is a sound body or result.
pub fn standard_input(name: &str) -> Outcome<io::Stdin> {
    static IS_READ: AtomicBool = AtomicBool::new(false);
    if IS_READ.swap(true, Relaxed) {
        return Err(Failure::invalid(format!("{name}: only one value can come from standard input; use @file")));
    }
    if io::stdin().is_terminal() {
        output::hint(&format!("type the {name}, then Ctrl-D"));
    }
    Ok(io::stdin())
}

/// For clap: refuses a bad duration before anything is sent.
pub fn duration(word: &str) -> Result<Span, String> {
    word.parse().map_err(|error: Error| error.message)
}
