//! One limit, and the gates that it puts an entry behind.

use arcstr::ArcStr;
use foldhash::HashMap;
use smallvec::SmallVec;
use tupled_model::entry::Entry;
use tupled_model::json::{Json, text_digest};
use tupled_model::request::Grouping;
use tupled_model::template::Template;
use tupled_model::time::Span;

/// Digests of a limit and of one value of its `by`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Gate {
    pub limit: u64,
    pub value: u64,
}

/// In order of the limits' names.
pub(crate) type GateList = SmallVec<[Gate; 1]>;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Terms {
    pub running: Option<u32>,
    pub rate: Option<(u32, Span)>,
    pub paused: bool,
}

#[derive(Debug)]
pub(crate) struct Limit {
    pub name: ArcStr,
    /// A digest of its name and its `by`. Claims store it, so it must never change.
    pub id: u64,
    pub template: Template,
    pub by: Option<Grouping>,
    pub fair: bool,
    pub terms: Terms,
    /// By the digest of the value.
    pub overrides: HashMap<u64, Terms>,
}

impl Limit {
    pub fn terms(&self, value: u64) -> &Terms {
        self.overrides.get(&value).unwrap_or(&self.terms)
    }

    /// Equal for limits that sort entries into the same classes, whatever their terms.
    pub(super) fn shape(&self) -> u64 {
        self.id.rotate_left(u32::from(self.fair)).wrapping_mul(self.template.digest() | 1)
    }

    #[inline]
    pub(super) fn add_gates(&self, entry: &Entry, gates: &mut GateList) {
        if !self.template.matches(entry) {
            return;
        }
        let gate = |value| Gate { limit: self.id, value };
        let value = match &self.by {
            Some(Grouping::Field(path)) => path.find(Json::new(entry.data())),
            Some(_) => return gates.push(gate(text_digest(entry.type_name()))),
            None => None,
        };
        match value.filter(|value| value.text() != "[]") {
            Some(array) if array.is_array() => {
                let mut values: Vec<u64> = array.elements().map(Json::digest).collect();
                values.sort_unstable();
                values.dedup();
                gates.extend(values.into_iter().map(gate));
            }
            value => gates.push(gate(value.map_or(0, Json::digest))),
        }
    }
}
