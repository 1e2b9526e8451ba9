//! `explain`: why a template finds what it finds.

use std::ops::ControlFlow;

use tupled_model::entry::Entry;
use tupled_model::error::{clip, closest};
use tupled_model::identity::Identity;
use tupled_model::json::{Object, write_string};
use tupled_model::response::Response;
use tupled_model::template::{Narrowing, Template, writer};
use tupled_model::token::Id;

use super::obstacles::{OBSTACLES, describe, obstacle, obstacle_to_reader};
use super::readers::Bookmark;
use crate::draft::Draft;
use crate::halt::Attempt;
use crate::search::Sweep;

const NEAREST: usize = 5;

#[derive(Debug, Default)]
pub(super) struct Findings {
    examined: usize,
    matches: usize,
    blocked: [usize; OBSTACLES.len()],
    /// The first few matches that a need, a lane or a limit holds back.
    held_back: Vec<(Entry, &'static str)>,
    /// With how many parts of the template each fails, fewest first.
    nearest: Vec<(Entry, usize)>,
}

pub(super) fn explain(
    draft: &mut Draft,
    sweep: &Sweep<'_>,
    after: &mut Id,
    findings: &mut Findings,
    caller: Option<&Identity>,
    reader: Option<&str>,
) -> Attempt<Response> {
    let reader = reader.map(|name| Bookmark::of(draft, name, sweep.access)).transpose()?;
    let (template, access) = (sweep.template, sweep.access);
    // No entry with another id comes near, so a question about one entry costs the same in any space.
    let id = template.narrowing.id;
    let anything = Template::parse("*", "{}", &draft.limits)?.pattern;
    let candidates = Template::new(template.type_text(), anything, Narrowing { id, ..Narrowing::default() })?;
    let mut matches = Vec::new();
    let outcome = draft.sweep(&Sweep { template: &candidates, ..*sweep }, after, |entry, budget| {
        if budget.matches(template, entry)? {
            matches.push(entry.clone());
        } else if findings.nearest.get(NEAREST - 1).is_none_or(|(_, farthest)| *farthest > 1) {
            budget.charge(template.cost(entry) / 256);
            let distance = distance(entry, template);
            let position = findings.nearest.partition_point(|(_, other)| *other <= distance);
            if position < NEAREST {
                findings.nearest.truncate(NEAREST - 1);
                findings.nearest.insert(position, (entry.clone(), distance));
            }
        }
        findings.examined += 1;
        Ok(ControlFlow::Continue(()))
    });
    findings.matches += matches.len();
    let obstacle = |entry: &Entry| match &reader {
        Some(reader) => obstacle_to_reader(reader, entry, caller),
        None => obstacle(draft, entry, caller),
    };
    for (obstacle, entry) in matches.into_iter().filter_map(|entry| Some((obstacle(&entry)?, entry))) {
        let count = &mut findings.blocked[OBSTACLES.iter().position(|name| *name == obstacle).expect("it is listed")];
        *count += 1;
        if *count <= NEAREST && matches!(obstacle, "needs" | "lane" | "limit") {
            findings.held_back.push((entry, obstacle));
        }
    }
    outcome?;

    Ok(Response::json(|out| {
        let mut result = Object::new(out);
        result
            .integer("matches", findings.matches)
            .integer("available", findings.matches - findings.blocked.iter().sum::<usize>());
        let mut blocked = result.object("blocked");
        OBSTACLES.into_iter().zip(findings.blocked).for_each(|(name, count)| _ = blocked.integer(name, count));
        drop(blocked);
        result.array("in_the_way", &findings.held_back, |(entry, why), out| describe(draft, entry, why, access, out));
        result.integer("examined", findings.examined).array("nearest", &findings.nearest, |(entry, _), out| {
            let mut near = Object::new(out);
            near.word("id", entry.id.spelled()).word("type", entry.type_name());
            near.array("reasons", reasons(entry, template), |reason, out| write_string(&reason, out));
        });
        result.array("search", draft.store().plans(template, access).take(100), |(name, field), out| {
            let method = if field.is_some() { "index" } else { "scan" };
            Object::new(out).word("type", name).word("method", method).optional("field", field.as_deref());
        });
        if findings.examined == 0 && id.is_none() {
            let known =
                || draft.store().types().map(|own| own.name.as_str()).filter(|name| access.covers_type(name)).take(256);
            let similar = template.types.0.iter().take(4).filter_map(|choice| closest(choice.root(), known()));
            result.array("similar_types", similar, write_string);
        }
    }))
}

/// How many [`reasons`] there are, without the cost of wording them.
fn distance(entry: &Entry, template: &Template) -> usize {
    let narrowing = &template.narrowing;
    let misses = [
        narrowing.key.as_deref().is_some_and(|key| Some(key) != entry.key()),
        narrowing.graph.as_ref().is_some_and(|iri| Some(iri) != entry.iri()),
    ];
    let from = narrowing.from.as_ref().map_or(0, |from| from.distance(writer(entry)));
    template.pattern.distance(entry.data()) + from + misses.into_iter().map(usize::from).sum::<usize>()
}

fn reasons(entry: &Entry, template: &Template) -> Vec<String> {
    let narrowing = &template.narrowing;
    let mut reasons = template.pattern.reasons("data", entry.data());
    let iri = entry.iri().map(|iri| iri.as_str());
    for (name, wanted, found) in [("key", &narrowing.key, entry.key()), ("graph", &narrowing.graph, iri)] {
        if let Some(wanted) = wanted.as_deref().filter(|wanted| Some(*wanted) != found) {
            let found = found.map_or("missing".into(), |found| format!("{:?}", clip(found)));
            reasons.push(format!("{name} is {found}, but must be {:?}", clip(wanted)));
        }
    }
    reasons.extend(narrowing.from.iter().flat_map(|from| from.reasons("from", writer(entry))));
    reasons
}
