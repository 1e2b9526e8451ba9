//! Finds the entries and records that needs join to one entry, a slice at a time.

use std::sync::Arc;

use foldhash::HashSet;
use tupled_model::access::Access;
use tupled_model::error::{Error, Exceeded};
use tupled_model::template::{Narrowing, Template};
use tupled_model::token::Id;

use crate::draft::Draft;
use crate::halt::Attempt;

const LARGEST_FLOW: usize = 100_000;

#[derive(Debug, Default)]
pub(super) struct FlowWalk {
    found: HashSet<Id>,
    unvisited: Vec<Id>,
    narrowed: Option<Arc<Template>>,
}

impl FlowWalk {
    /// The template, for the members of `start`'s flow alone. What the token may not read joins nothing.
    pub fn narrow(
        &mut self,
        draft: &mut Draft,
        start: Id,
        template: &Template,
        access: &Access,
    ) -> Attempt<Arc<Template>> {
        if let Some(narrowed) = &self.narrowed {
            return Ok(narrowed.clone());
        } else if self.found.insert(start) {
            self.unvisited.push(start);
        }
        while let Some(&id) = self.unvisited.last() {
            draft.budget.spend(0)?;
            self.unvisited.pop();
            let (entry, mut edges) = (draft.contents().any(id), 0);
            if entry.is_some_and(|entry| !entry.is_open_to(access)) {
                continue;
            }
            let needs = entry.into_iter().flat_map(|entry| entry.job().needs_here());
            for other in needs.chain(draft.contents().dependants(id)) {
                edges += 1;
                self.unvisited.extend(self.found.insert(other).then_some(other));
                if self.found.len() > LARGEST_FLOW {
                    let message = format!("the flow has over {LARGEST_FLOW} entries; select them by type and pattern");
                    return Err(Error::limit(Exceeded::Size, message).into());
                }
            }
            draft.budget.charge(edges / 8);
        }
        let is_wanted = |id: &Id| template.narrowing.ids.as_ref().is_none_or(|ids| ids.binary_search(id).is_ok());
        let mut ids: Vec<Id> = std::mem::take(&mut self.found).into_iter().filter(is_wanted).collect();
        ids.sort_unstable();
        let narrowing = Narrowing { ids: Some(ids.into()), ..template.narrowing.clone() };
        let narrowed = Template::new(template.type_text(), template.pattern.clone(), narrowing)?;
        Ok(self.narrowed.insert(Arc::new(narrowed)).clone())
    }
}
