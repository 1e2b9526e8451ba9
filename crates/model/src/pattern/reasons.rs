//! Says in words why data does not match a pattern.

use std::fmt::Display;

use super::test::{Comparison, Test, Values};
use crate::error::clip;
use crate::json::Json;

pub(super) const MOST_REASONS: usize = 8;

/// Is told the place, the test and the value of a part that fails.
type Blamed<'a> = &'a mut dyn FnMut(&dyn Display, &Test, Option<Json<'_>>);

impl Test {
    pub fn blame(&self, place: &dyn Display, value: Option<Json<'_>>, blamed: Blamed<'_>) {
        match (self, value) {
            (Test::And(tests), Some(_)) => tests.iter().for_each(|test| test.blame(place, value, blamed)),
            (Test::Fields(fields), Some(object)) if object.is_object() => {
                let find = object.finder(fields.len());
                for (name, test) in fields {
                    test.blame(&format_args!("{place}.{}", clip(name)), find(name), blamed);
                }
            }
            (Test::Tuple(tests), Some(array)) if array.is_array() && array.elements().count() == tests.len() => {
                for (position, (test, element)) in tests.iter().zip(array.elements()).enumerate() {
                    test.blame(&format_args!("{place}.{position}"), Some(element), blamed);
                }
            }
            _ if self.holds(value) => {}
            _ => blamed(place, self, value),
        }
    }

    pub fn complaint(&self, place: &dyn Display, value: Option<Json<'_>>) -> String {
        format!("{place} is {}, but must be {}", value.map_or("missing", |value| clip(value.text())), self.wish())
    }

    fn wish(&self) -> String {
        let joined = |tests: &[Test], word| tests.iter().take(4).map(Test::wish).collect::<Vec<_>>().join(word);
        match self {
            Test::Any | Test::Exists(true) => "present".into(),
            Test::Exists(false) => "absent".into(),
            Test::Equals(text) => clip(text).into(),
            Test::In(values) => format!("one of {}", values.sample()),
            Test::Differs(test) | Test::Not(test) => format!("anything but {}", test.wish()),
            Test::Fields(fields) => {
                let fields = fields.iter().take(4).map(|(name, test)| format!("{} is {}", clip(name), test.wish()));
                format!("an object in which {}", clip(&fields.collect::<Vec<_>>().join(" and ")))
            }
            Test::Tuple(tests) => format!("an array of length {}", tests.len()),
            Test::Compare(Comparison::Less, bound) => format!("less than {}", clip(bound)),
            Test::Compare(Comparison::AtMost, bound) => format!("at most {}", clip(bound)),
            Test::Compare(Comparison::Greater, bound) => format!("greater than {}", clip(bound)),
            Test::Compare(Comparison::AtLeast, bound) => format!("at least {}", clip(bound)),
            Test::Kind(kind) => format!("of type {kind}"),
            Test::Prefix(prefix) => format!("a string that starts with {:?}", clip(prefix)),
            Test::Regex(regex) => format!("a string that matches /{}/", clip(&regex.text)),
            Test::Contains(test) => format!("an array with an element that is {}", test.wish()),
            Test::Subset(values) => format!("an array drawn from {}", values.sample()),
            Test::And(tests) => joined(tests, " and "),
            Test::Or(tests) => joined(tests, " or "),
        }
    }
}

impl Values {
    fn sample(&self) -> String {
        let mut shown: Vec<_> = self.0.iter().take(8).map(|(_, text)| clip(text)).collect();
        shown.sort_unstable();
        format!("[{}{}]", shown.join(","), if self.0.len() > shown.len() { ",..." } else { "" })
    }
}
