//! Keeps the access token out of text that goes into an entry.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use aho_corasick::AhoCorasick;
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

/// Pieces are looked for, since programs cut, wrap and partly escape what they print. One of this length does not turn
/// up by chance, and is a whole number of base64's groups.
const PIECE: usize = 12;
const MARK: &str = "[token]";

pub struct Secret {
    text: String,
    finder: OnceLock<AhoCorasick>,
}

impl Secret {
    pub fn new(text: String) -> Secret {
        Secret { text, finder: OnceLock::new() }
    }

    /// Borrowed if the secret is not in it.
    pub fn hide_in<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.text.is_empty() {
            return text.into();
        }
        let mut found: Vec<Range<usize>> = Vec::new();
        // Matches come in the order of their ends.
        for piece in self.finder.get_or_init(|| self.finder()).find_overlapping_iter(text) {
            let mut piece = text.floor_char_boundary(piece.start())..text.ceil_char_boundary(piece.end());
            while let Some(earlier) = found.pop_if(|earlier| earlier.end >= piece.start) {
                piece.start = piece.start.min(earlier.start);
            }
            found.push(piece);
        }
        if found.is_empty() {
            return text.into();
        }
        let (mut hidden, mut copied) = (String::new(), 0);
        for place in found {
            hidden.extend([&text[copied..place.start], MARK]);
            copied = place.end;
        }
        (hidden + &text[copied..]).into()
    }

    fn finder(&self) -> AhoCorasick {
        let forms = |piece: &[u8]| {
            let hex = |lead: &str| piece.iter().map(|byte| format!("{lead}{byte:02x}")).collect::<String>();
            [piece.to_vec(), hex("").into(), hex("%").into(), STANDARD_NO_PAD.encode(piece).into()]
        };
        let pieces = self.text.as_bytes().windows(PIECE.min(self.text.len())).flat_map(forms);
        AhoCorasick::builder().ascii_case_insensitive(true).build(pieces).expect("a server accepts no token that long")
    }
}
