//! MQTT's topics and topic filters, and the entries that are its messages.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

use crate::error::{Error, clip, invalid};
use crate::json::Json;
use crate::limits::LONGEST_NAME;

pub const MESSAGE: &str = "mqtt.message";

#[inline]
pub fn is_topic(text: &str) -> bool {
    (1..=u16::MAX.into()).contains(&text.len()) && !text.bytes().any(|byte| matches!(byte, 0 | b'+' | b'#'))
}

pub fn check_filter(filter: &str) -> Result<(), Error> {
    let levels = if filter == "#" { "" } else { filter.strip_suffix("/#").unwrap_or(filter) };
    let is_sound = |level: &str| level == "+" || level.is_empty() || is_topic(level);
    if (1..=u16::MAX.into()).contains(&filter.len()) && levels.split('/').all(is_sound) {
        return Ok(());
    }
    Err(invalid!(
        "{:?} is not a topic filter; + stands for one whole level and a last # for the rest, as in lab/+/temp or lab/#",
        clip(filter)
    ))
}

/// Whether `filter` matches a topic, or every topic that another filter matches.
#[inline]
pub fn includes(filter: &str, other: &str) -> bool {
    if hides_from(filter, other) {
        return false;
    }
    let mut theirs = other.split('/');
    for ours in filter.split('/') {
        match (ours, theirs.next()) {
            ("#", _) => return true,
            (_, None | Some("#")) => return false,
            (_, Some(level)) if ours != "+" && ours != level => return false,
            _ => {}
        }
    }
    theirs.next().is_none()
}

/// Whether some topic matches both filters.
pub fn overlap(one: &str, other: &str) -> bool {
    if hides_from(one, other) || hides_from(other, one) {
        return false;
    }
    let (mut one, mut other) = (one.split('/'), other.split('/'));
    loop {
        match (one.next(), other.next()) {
            (Some("#"), _) | (_, Some("#")) | (None, None) => return true,
            (Some(a), Some(b)) if a == b || a == "+" || b == "+" => {}
            _ => return false,
        }
    }
}

/// A wildcard never stands for a first level that starts with `$`.
#[inline]
fn hides_from(filter: &str, topic: &str) -> bool {
    topic.starts_with('$') && filter.starts_with(['+', '#'])
}

/// The key of a retained message with this topic, or of a client with this id.
pub fn key_for(name: &str) -> Cow<'_, str> {
    if name.len() <= LONGEST_NAME {
        return name.into();
    }
    Sha256::digest(name).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The topic in a message's data.
pub fn topic_in(data: &str) -> Option<Cow<'_, str>> {
    Json::new(data).field("topic")?.string().filter(|topic| is_topic(topic))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(levels: &[&str], most: usize) -> Vec<String> {
        let mut all: Vec<String> = levels.iter().map(|level| level.to_string()).collect();
        for _ in 1..most {
            let longer =
                Vec::from_iter(all.iter().flat_map(|name| levels.iter().map(move |it| format!("{name}/{it}"))));
            all.extend(longer);
        }
        all
    }

    #[test]
    fn wildcards_stand_for_whole_levels_and_not_for_a_leading_dollar() {
        for (filter, topic) in [("a/#", "a"), ("a/#", "a/b/c"), ("+/+", "/a"), ("a/+", "a/"), ("$x/#", "$x/a")] {
            assert!(includes(filter, topic), "{filter} {topic}");
        }
        for (filter, topic) in [("a/+", "a"), ("+", "/a"), ("#", "$x"), ("+/a", "$x/a"), ("a", "A"), ("a", "a/")] {
            assert!(!includes(filter, topic), "{filter} {topic}");
        }
        for filter in ["", "a#", "a/#/b", "a+/b", "#/#", "a\0"] {
            assert!(check_filter(filter).is_err(), "{filter}");
        }
    }

    #[test]
    fn filters_compare_as_the_topics_that_they_match_do() {
        let topics = names(&["a", "b", "$x", "c"], 3);
        for one in names(&["a", "b", "$x", "+", "#"], 2).iter().filter(|filter| check_filter(filter).is_ok()) {
            for other in names(&["a", "$x", "+", "#"], 3).iter().filter(|filter| check_filter(filter).is_ok()) {
                let mut of_other = topics.iter().filter(|topic| includes(other, topic));
                assert_eq!(overlap(one, other), of_other.clone().any(|topic| includes(one, topic)), "{one} {other}");
                assert!(!includes(one, other) || of_other.all(|topic| includes(one, topic)), "{one} {other}");
            }
        }
    }
}
