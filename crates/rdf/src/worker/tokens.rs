//! The words of a SPARQL text, for the two things that its parser cannot tell: `TRUE`, and the `SILENT` of a `COPY`.

use std::sync::LazyLock;

use regex::{Match, Regex};

/// Strings, IRIs, comments and words: enough to tell a keyword from text that only looks like one.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let tokens = [
        r#""""(?:\\.|[^\\])*?""""#,
        r"\x27{3}(?:\\.|[^\\])*?\x27{3}",
        r#""(?:\\.|[^"\\])*""#,
        r"'(?:\\.|[^'\\])*'",
        r#"<[^<>"{}\s]*>"#,
        r"#[^\r\n]*",
        r"[?$@]?(?:\\.|[\w:.%-])+",
    ];
    Regex::new(&tokens.join("|")).expect("the expression is well formed")
});

/// Without comments.
pub fn of(text: &str) -> impl Iterator<Item = Match<'_>> {
    TOKEN.find_iter(text).filter(|token| !token.as_str().starts_with('#'))
}

/// Says whether it changed any. They are keywords, so any case will do, but the parser knows only lower case.
pub fn lower_booleans(text: &mut str) -> bool {
    let is_misread = |token: &Match<'_>| {
        let word = token.as_str().trim_end_matches('.');
        ["true", "false"].iter().any(|keyword| word != *keyword && word.eq_ignore_ascii_case(keyword))
    };
    let places: Vec<_> = of(text).filter(is_misread).map(|token| token.range()).collect();
    places.iter().for_each(|place| text[place.clone()].make_ascii_lowercase());
    !places.is_empty()
}
