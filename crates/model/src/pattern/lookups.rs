//! What a pattern demands of single fields, in forms that an index can look up.

use smallvec::{SmallVec, smallvec};

use super::test::{Comparison, Test};
use crate::json::Json;
use crate::path::Path;

const MOST_LOOKUPS: usize = 8;
const MOST_INDEXED_VALUES: usize = 256;

/// A field that must have one of a few values.
#[derive(Clone, Debug)]
pub struct Equality {
    pub path: Path,
    /// Distinct.
    pub digests: SmallVec<[u64; 1]>,
}

/// A field whose [`coordinate`] must be within these bounds, both included.
#[derive(Clone, Debug)]
pub struct Range {
    pub path: Path,
    pub low: u64,
    pub high: u64,
}

/// Never lower for a greater number, or for a later string. Close values may share one.
pub fn coordinate(value: Json<'_>) -> Option<u64> {
    if let Some(text) = value.string() {
        let mut start = [0; 8];
        start.iter_mut().zip(text.bytes()).for_each(|(place, byte)| *place = byte);
        return Some(u64::from_be_bytes(start));
    }
    // Adding zero makes -0 into 0.
    let bits = (value.text().parse::<f64>().ok()? + 0.0).to_bits();
    Some(if bits >> 63 == 1 { !bits } else { bits | 1 << 63 })
}

pub(super) fn equalities(root: &Test) -> Vec<Equality> {
    let mut found = Vec::new();
    for_each_demand(root, &mut Vec::new(), &mut |path, test| {
        let digests = match test {
            _ if found.len() == MOST_LOOKUPS => return,
            Test::Equals(text) => smallvec![Json::new(text).digest()],
            Test::In(values) if values.0.len() <= MOST_INDEXED_VALUES => {
                values.0.chunk_by(|a, b| a.0 == b.0).map(|same| same[0].0).collect()
            }
            _ => return,
        };
        found.push(Equality { path: Path::new(path), digests });
    });
    found
}

pub(super) fn ranges(root: &Test) -> Vec<Range> {
    let mut found: Vec<Range> = Vec::new();
    for_each_demand(root, &mut Vec::new(), &mut |path, test| {
        let Test::Compare(comparison, bound) = test else { return };
        let Some(bound) = coordinate(Json::new(bound)) else { return };
        let path = Path::new(path);
        if found.len() < MOST_LOOKUPS && found.iter().all(|range| range.path != path) {
            found.push(Range { path: path.clone(), low: 0, high: u64::MAX });
        }
        let Some(range) = found.iter_mut().find(|range| range.path == path) else { return };
        match comparison {
            Comparison::Less | Comparison::AtMost => range.high = range.high.min(bound).max(range.low),
            Comparison::Greater | Comparison::AtLeast => range.low = range.low.max(bound).min(range.high),
        }
    });
    found
}

/// Visits each test that must hold for the whole to, with the way to its field.
fn for_each_demand(test: &Test, path: &mut Vec<Box<str>>, visit: &mut impl FnMut(&[Box<str>], &Test)) {
    let mut descend = |step: Box<str>, test: &Test| {
        path.push(step);
        for_each_demand(test, path, visit);
        path.pop();
    };
    match test {
        Test::Fields(fields) => fields.iter().for_each(|(name, test)| descend(name.clone(), test)),
        Test::Tuple(tests) => (0..).zip(tests).for_each(|(position, test)| descend(format!("{position}").into(), test)),
        Test::And(tests) => tests.iter().for_each(|test| for_each_demand(test, path, visit)),
        _ => visit(path, test),
    }
}
