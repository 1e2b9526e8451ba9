//! The way to one part of an entry's data.

use std::fmt;
use std::sync::Arc;

use crate::json::Json;

/// Field names, outermost first. In an array, a name is a position.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Path(Arc<[Box<str>]>);

impl Path {
    pub fn new(steps: &[Box<str>]) -> Path {
        Path(steps.into())
    }

    /// Reads `ROOT.a.b`, `ROOT.a.0` or `ROOT.a[0]`.
    pub fn parse(root: &str, text: &str) -> Option<Path> {
        let rest = text.strip_prefix(root)?.replace('[', ".").replace(']', "");
        if rest.is_empty() {
            return Some(Path::default());
        }
        let steps = rest.strip_prefix('.')?.split('.').map(|step| (!step.is_empty()).then(|| step.into()));
        steps.collect::<Option<_>>().map(Path)
    }

    /// Reads `data.FIELD`.
    pub fn of_field(text: &str) -> Option<Path> {
        Path::parse("data", text).filter(|_| text != "data" && text.len() <= 4096)
    }

    pub fn steps(&self) -> &[Box<str>] {
        &self.0
    }

    pub fn find<'a>(&self, data: Json<'a>) -> Option<Json<'a>> {
        self.0.iter().try_fold(data, |value, step| {
            if value.is_array() { value.elements().nth(step.parse().ok()?) } else { value.field(step) }
        })
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("data")?;
        self.0.iter().try_for_each(|step| write!(f, ".{step}"))
    }
}
