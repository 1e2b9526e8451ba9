//! Text that is safe to show on a terminal, and the room there is for it.

use std::borrow::Cow;
use std::fmt::Write as _;

/// Spells out the characters that would steer a terminal or reorder its text. JSON stays the same JSON.
pub fn visible(text: &str) -> Cow<'_, str> {
    let steers = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    if !text.contains(steers) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len() + 16);
    for character in text.chars() {
        match character {
            '\n' => shown.push_str("\\n"),
            '\t' => shown.push_str("\\t"),
            _ if steers(character) => drop(write!(shown, "\\u{:04x}", u32::from(character))),
            _ => shown.push(character),
        }
    }
    shown.into()
}

/// As [`visible`], for text whose lines and tabs are wanted.
pub fn visible_lines(text: &str) -> String {
    let pieces = text.split_inclusive(['\n', '\t']).map(|piece| {
        let (body, end) = piece.split_at(piece.trim_end_matches(['\n', '\t']).len());
        visible(body).into_owned() + end
    });
    pieces.collect()
}

pub(super) fn width() -> usize {
    console::Term::stdout().size().1.into()
}
