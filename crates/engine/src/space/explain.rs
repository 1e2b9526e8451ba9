//! `explain`: why a template finds what it finds.

use std::ops::ControlFlow;

use super::{Attempt, Space};
use crate::entry::{Entry, State};
use crate::error::{clip, closest};
use crate::identity::Identity;
use crate::json::{Object, write_string};
use crate::store::Sweep;
use crate::template::{Narrowing, Template};
use crate::token::Id;

const NEAREST: usize = 5;

/// Putting misses into words is slow, so only this many are candidates for the nearest.
const WORDED: usize = 2000;

const OBSTACLES: [&str; 6] = ["delayed", "claimed", "dead", "moving", "lane", "routed"];

#[derive(Clone, Debug, Default)]
pub(crate) struct Findings {
    examined: usize,
    matches: usize,
    blocked: [usize; OBSTACLES.len()],
    nearest: Vec<(Entry, Vec<String>)>,
}

impl Space {
    pub(super) fn explain(
        &mut self,
        sweep: &Sweep<'_>,
        after: &mut Id,
        findings: &mut Findings,
        caller: Option<&Identity>,
        out: &mut Vec<u8>,
    ) -> Attempt {
        let (template, access) = (sweep.template, sweep.access);
        let whole_types = Template::parse(template.type_text(), "{}", Narrowing::default(), &self.limits)?;
        let mut slice = Vec::new();
        let outcome = self.store.sweep(&Sweep { template: &whole_types, ..*sweep }, after, |entry| {
            slice.push(entry.clone());
            ControlFlow::Continue(())
        });
        slice.into_iter().for_each(|entry| self.examine(entry, template, caller, findings));
        outcome?;

        let mut result = Object::new(out);
        result
            .integer("matches", findings.matches)
            .integer("available", findings.matches - findings.blocked.iter().sum::<usize>());
        let mut blocked = result.object("blocked");
        OBSTACLES.into_iter().zip(findings.blocked).for_each(|(name, count)| _ = blocked.integer(name, count));
        drop(blocked);
        result.integer("examined", findings.examined).array("nearest", &findings.nearest, |(entry, reasons), out| {
            Object::new(out).word("id", entry.id.spelled()).word("type", &entry.type_name).array(
                "reasons",
                reasons,
                |reason, out| write_string(reason, out),
            );
        });
        result.array("search", self.store.plans(template, access).take(100), |(name, field), out| {
            let mut plan = Object::new(out);
            plan.word("type", name).word("method", if field.is_some() { "index" } else { "scan" });
            field.iter().for_each(|field| _ = plan.string("field", field));
        });
        if findings.examined == 0 {
            let known =
                || self.store.shelves().map(|shelf| shelf.name.as_str()).filter(|name| access.covers_type(name));
            let similar = template.types.0.iter().filter_map(|choice| closest(choice.root(), known()));
            result.array("similar_types", similar, write_string);
        }
        Ok(())
    }

    fn examine(&self, entry: Entry, template: &Template, caller: Option<&Identity>, findings: &mut Findings) {
        findings.examined += 1;
        if template.matches_apart_from_type(&entry) {
            findings.matches += 1;
            let obstacle = match entry.state() {
                State::Ready if entry.status().locked => Some("claimed"),
                State::Ready if !self.store.lane_lets_through(&entry) => Some("lane"),
                State::Ready => entry.labels().to.as_ref().filter(|to| !to.reaches(caller)).map(|_| "routed"),
                state => Some(state.name()),
            };
            if let Some(position) = OBSTACLES.iter().position(|name| Some(*name) == obstacle) {
                findings.blocked[position] += 1;
            }
        } else if findings.examined - findings.matches <= WORDED {
            let reasons = reasons(&entry, template);
            let position = findings.nearest.partition_point(|(_, others)| others.len() <= reasons.len());
            findings.nearest.insert(position, (entry, reasons));
            findings.nearest.truncate(NEAREST);
        }
    }
}

fn reasons(entry: &Entry, template: &Template) -> Vec<String> {
    let (narrowing, labels) = (&template.narrowing, entry.labels());
    let mut reasons = template.pattern.reasons("data", &entry.data);
    if narrowing.id.is_some_and(|id| id != entry.id) {
        reasons.push("it has another id".into());
    }
    for (name, wanted, found) in
        [("key", &narrowing.key, labels.key.as_ref()), ("graph", &narrowing.graph, entry.iri())]
    {
        if let Some(wanted) = wanted.as_ref().filter(|wanted| Some(*wanted) != found) {
            let found = found.map_or("missing".into(), |found| format!("{:?}", clip(found)));
            reasons.push(format!("{name} is {found}, but must be {:?}", clip(wanted)));
        }
    }
    if let Some(from) = &narrowing.from {
        reasons.extend(from.reasons("from", labels.from.as_ref().map_or("{}", Identity::text)));
    }
    reasons
}
