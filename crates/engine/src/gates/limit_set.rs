//! A space's limits, and which of them concern an entry or a search.

use foldhash::HashMap;
use smallvec::SmallVec;
use tupled_model::entry::Entry;
use tupled_model::type_set::{Choice, TypeSet};

use super::limit::{Gate, GateList, Limit};
use crate::budget::Budget;
use crate::template_index::{Filing, TemplateIndex};

/// Trying this many limits is quicker than looking them up.
const FEW: usize = 8;

/// What the limits mean for a search.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Bearing {
    #[default]
    Free,
    Gated,
    /// Turns decide its order too.
    Fair,
}

#[derive(Debug, Default)]
pub(crate) struct LimitSet {
    /// In order of name.
    all: Vec<(Limit, Filing)>,
    positions: HashMap<u64, usize>,
    index: TemplateIndex<u64>,
    /// Changes when entries may belong to other classes than before.
    pub shape: u64,
    pub has_rates: bool,
}

impl LimitSet {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    #[inline]
    pub fn of(&self, gate: Gate) -> Option<&Limit> {
        self.positions.get(&gate.limit).map(|position| &self.all[*position].0)
    }

    pub(super) fn set(&mut self, name: &str, limit: Option<Limit>) {
        let position = self.all.partition_point(|(other, _)| other.name.as_str() < name);
        if self.all.get(position).is_some_and(|(old, _)| old.name == name) {
            let (old, filing) = self.all.remove(position);
            self.index.remove(&old.template, &filing, old.id);
            self.shape ^= old.shape();
        }
        if let Some(limit) = limit {
            let filing = self.index.insert(&limit.template, limit.id);
            self.shape ^= limit.shape();
            self.all.insert(position, (limit, filing));
        }
        let mut terms = self.all.iter().flat_map(|(limit, _)| limit.overrides.values().chain([&limit.terms]));
        self.has_rates = terms.any(|terms| terms.rate.is_some());
        self.positions = self.all.iter().enumerate().map(|(position, (limit, _))| (limit.id, position)).collect();
    }

    #[inline]
    pub fn gates_of(&self, entry: &Entry) -> GateList {
        let mut gates = GateList::new();
        if self.all.len() <= FEW {
            self.all.iter().for_each(|(limit, _)| limit.add_gates(entry, &mut gates));
            return gates;
        }
        let candidates = self.index.candidates(entry, &mut Budget::unlimited());
        let mut positions: SmallVec<[usize; 4]> = candidates.iter().map(|id| self.positions[id]).collect();
        positions.sort_unstable();
        positions.dedup();
        positions.into_iter().for_each(|position| self.all[position].0.add_gates(entry, &mut gates));
        gates
    }

    /// The gates whose turns an entry takes. Entries under no fair limit take turns as one.
    pub(super) fn turn_takers<'a>(&self, gates: &'a [Gate]) -> &'a [Gate] {
        let mut by_limit = gates.chunk_by(|a, b| a.limit == b.limit);
        by_limit.find(|same| self.of(same[0]).is_some_and(|limit| limit.fair)).unwrap_or(&[Gate { limit: 0, value: 0 }])
    }

    pub fn bearing_on(&self, types: &TypeSet) -> Bearing {
        let covers = |a: &Choice, b: &Choice| *a == Choice::Any || a.matches(b.root());
        let overlaps = |a: &Choice| types.0.iter().any(|b| covers(a, b) || covers(b, a));
        let bearing = self.all.iter().filter(|(limit, _)| limit.template.types.0.iter().any(overlaps));
        bearing.map(|(limit, _)| if limit.fair { Bearing::Fair } else { Bearing::Gated }).max().unwrap_or_default()
    }
}
