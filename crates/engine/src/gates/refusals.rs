//! Whom each closed gate has turned away, so that opening it tries only them again.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;
use tupled_model::template::Template;
use tupled_model::time::Time;

use super::limit::Gate;

/// A view that has missed more openings than this looks at all its classes again.
const MOST_OPENINGS: usize = 1 << 16;
const SMALLEST_ALLOWANCE: usize = 32 << 20;

pub(crate) type Templates = SmallVec<[Arc<Template>; 1]>;

#[derive(Debug, Default)]
pub(super) struct Refusals {
    pub by_gate: HashMap<Gate, Templates>,
    /// When gates that a rate has closed will open.
    pub reopenings: BTreeSet<(Time, Gate)>,
    /// Recent openings, which each view catches up with at its next search.
    openings: VecDeque<Gate>,
    pub opening_count: u64,
    pub bytes: usize,
    /// Callers who have gone are still remembered, so at this many bytes everyone is forgotten, and waiters try again.
    allowance: usize,
}

/// Only a gate's first template is likely to be shared with other gates.
fn weight(position: usize, template: &Template) -> usize {
    if position == 0 { 96 } else { template.weight() }
}

impl Refusals {
    pub fn add(&mut self, gate: Gate, template: &Arc<Template>) {
        let known = self.by_gate.entry(gate).or_default();
        if !known.iter().rev().take(16).any(|other| other == template) {
            self.bytes += weight(known.len(), template);
            known.push(template.clone());
        }
    }

    /// Says whether it has turned anyone away.
    pub fn note_opening(&mut self, gate: Gate) -> bool {
        let has_refused = self.by_gate.contains_key(&gate);
        if has_refused {
            if self.openings.len() == MOST_OPENINGS {
                self.openings.pop_front();
            }
            self.openings.push_back(gate);
            self.opening_count += 1;
        }
        has_refused
    }

    pub fn take(&mut self, gate: Gate) -> Templates {
        // A view may have set a class aside again since the gate made room.
        self.note_opening(gate);
        let templates = self.by_gate.remove(&gate).unwrap_or_default();
        self.bytes -=
            templates.iter().enumerate().map(|(position, template)| weight(position, template)).sum::<usize>();
        templates
    }

    /// `None` if any gate may have opened.
    pub fn openings_since(&self, count: u64) -> Option<impl Iterator<Item = Gate>> {
        let newer = usize::try_from(self.opening_count - count).ok()?;
        Some(self.openings.range(self.openings.len().checked_sub(newer)?..).copied())
    }

    pub fn forget_openings(&mut self) {
        self.openings.clear();
        self.opening_count += 1;
    }

    /// It doubles the allowance, so that waiters who really need more cannot be woken for ever.
    pub fn is_overgrown(&mut self) -> bool {
        let is_overgrown = self.bytes > self.allowance.max(SMALLEST_ALLOWANCE);
        if is_overgrown {
            self.allowance = 2 * self.bytes;
        }
        is_overgrown
    }

    pub fn tidy(&mut self) {
        self.allowance = (self.allowance / 2).max(self.bytes);
    }
}
