//! What the targets do with text.

pub fn bytes<'a>(texts: impl IntoIterator<Item = &'a str>) -> Vec<Vec<u8>> {
    texts.into_iter().map(Into::into).collect()
}

pub fn assert_json(reply: &[u8]) {
    let text = str::from_utf8(reply).expect("a reply is UTF-8");
    if let Err(error) = serde_json::from_str::<serde::de::IgnoredAny>(text) {
        panic!("{text} is not JSON: {error}");
    }
}
