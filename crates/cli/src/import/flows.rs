//! Exported entries get new ids, so each is held back until its needs are written, and is then told their new ids.

use std::collections::{HashMap, HashSet, VecDeque};

use tupled_model::json::Json;
use tupled_model::token::Id;

use super::step::Step;
use crate::failure::{Failure, Outcome};
use crate::values::{field, members, plain, quoted};

/// Who needs whom in a file.
#[derive(Default)]
pub struct Survey {
    ids: Vec<Id>,
    dependants: Vec<Dependant>,
}

struct Dependant {
    id: Id,
    line: u64,
    needs: Vec<Id>,
    /// The needs that it cannot do without, since it has no input from them.
    outstanding: Vec<Id>,
}

impl Survey {
    pub fn add(&mut self, Step { line, ties, .. }: &Step) {
        self.ids.extend((ties.id != Id(0)).then_some(ties.id));
        if !ties.needs.is_empty() {
            let finished: HashSet<_> = ties.inputs.iter().map(|(id, _)| id).collect();
            let outstanding = ties.needs.iter().filter(|need| !ties.is_record && !finished.contains(need));
            let (needs, outstanding) = (ties.needs.clone(), outstanding.copied().collect());
            self.dependants.push(Dependant { id: ties.id, line: *line, needs, outstanding });
        }
    }

    /// Refuses a file whose flows cannot be rebuilt.
    pub fn finish(mut self) -> Outcome<Flows> {
        self.ids.sort_unstable();
        let copies =
            |id: &Id| self.ids.partition_point(|other| other <= id) - self.ids.partition_point(|other| other < id);
        let mut awaited = HashSet::new();
        for Dependant { line, needs, outstanding, .. } in &self.dependants {
            if let Some(need) = outstanding.iter().find(|need| copies(need) == 0) {
                return Err(Failure::invalid(format!(
                    "line {line}: it needs {need}, which is not in the file; export the whole flow together"
                )));
            } else if let Some(need) = needs.iter().find(|need| copies(need) > 1) {
                return Err(Failure::invalid(format!(
                    "line {line}: it needs {need}, and several entries have that id; import each export by itself"
                )));
            }
            awaited.extend(needs.iter().filter(|need| copies(need) == 1));
        }
        self.refuse_cycles()?;
        Ok(Flows { line: Line::new(awaited), ..Flows::default() })
    }

    fn refuse_cycles(&self) -> Outcome {
        let mut line = Line::new(self.dependants.iter().map(|dependant| dependant.id).collect());
        self.dependants.iter().for_each(|dependant| line.join(&dependant.needs, dependant));
        while let Some(dependant) = line.ready.pop_front() {
            line.settle(dependant.id);
        }
        match line.held.values().map(|(_, dependant)| dependant.line).min() {
            Some(first) => {
                Err(Failure::invalid(format!("line {first}: its needs lead into a cycle; drop one of them")))
            }
            None => Ok(()),
        }
    }
}

/// Items that wait for ids.
struct Line<T> {
    /// For each id that is still to come, the tickets of those that wait for it.
    awaited: HashMap<Id, Vec<u64>>,
    /// By ticket, with the number of ids that it lacks.
    held: HashMap<u64, (usize, T)>,
    tickets: u64,
    ready: VecDeque<T>,
}

impl<T> Default for Line<T> {
    fn default() -> Line<T> {
        Line::new(HashSet::new())
    }
}

impl<T> Line<T> {
    fn new(to_come: HashSet<Id>) -> Line<T> {
        let awaited = to_come.into_iter().map(|id| (id, Vec::new())).collect();
        Line { awaited, held: HashMap::new(), tickets: 0, ready: VecDeque::new() }
    }

    fn join(&mut self, needs: &[Id], item: T) {
        self.tickets += 1;
        let mut lacking = 0;
        for need in needs {
            if let Some(tickets) = self.awaited.get_mut(need) {
                tickets.push(self.tickets);
                lacking += 1;
            }
        }
        match lacking {
            0 => self.ready.push_back(item),
            _ => _ = self.held.insert(self.tickets, (lacking, item)),
        }
    }

    /// Says whether the id was awaited.
    fn settle(&mut self, id: Id) -> bool {
        let Some(tickets) = self.awaited.remove(&id) else { return false };
        for ticket in tickets {
            let Some((lacking, _)) = self.held.get_mut(&ticket) else { continue };
            *lacking -= 1;
            if *lacking == 0 {
                self.ready.extend(self.held.remove(&ticket).map(|(_, item)| item));
            }
        }
        true
    }
}

/// Gives out steps in the order offered, but for those that must wait.
#[derive(Default)]
pub struct Flows {
    line: Line<Step>,
    /// Of each need that has been sent. `Id(0)` if it had expired.
    new_ids: HashMap<Id, Id>,
    /// It stays behind the entries, or they would be held to types and limits that are newer than they are.
    configuration: Vec<Step>,
    pub has_reordered: bool,
}

impl Flows {
    pub fn offer(&mut self, step: Step) {
        if step.ties.is_configuration && !self.line.held.is_empty() {
            return self.configuration.push(step);
        }
        self.line.join(&step.ties.needs.clone(), step);
        self.has_reordered |= !self.line.held.is_empty();
    }

    /// The next step that can be sent.
    pub fn pop(&mut self) -> Option<Step> {
        if self.line.held.is_empty() {
            self.line.ready.extend(self.configuration.drain(..));
        }
        self.line.ready.pop_front().map(|step| self.tie(step))
    }

    pub fn written(&mut self, step: &Step, result: Json<'_>) {
        if !self.line.awaited.is_empty() && self.line.settle(step.ties.id) {
            self.new_ids.insert(step.ties.id, Id::parse(&field(result, "id")));
        }
    }

    /// Adds `needs` and `inputs` to the step's `imported`.
    fn tie(&self, mut step: Step) -> Step {
        // With this, a worker would wait for the returned jobs by their old ids. Without, it runs the task again.
        if step.ties.has_progress {
            change_returned(&mut step.text, "version", |_| "0".into());
        }
        let ties = &step.ties;
        if ties.needs.is_empty() {
            return step;
        }
        let new_id = |old: &Id| self.new_ids.get(old).copied().filter(|new| *new != Id(0));
        let mut taken: HashSet<_> = ties.needs.iter().filter_map(new_id).collect();
        let mut spare = taken.iter().chain(&ties.needs).max().map_or(0, |highest| highest.0);
        let finished: HashMap<_, _> = ties.inputs.iter().map(|(id, input)| (*id, Json::new(input))).collect();
        let (mut needs, mut inputs) = (Vec::new(), Vec::new());
        for old in &ties.needs {
            // One that is not in the new space keeps its id, unless it would then pass for another of these needs.
            let id = new_id(old).or_else(|| taken.insert(*old).then_some(*old)).unwrap_or_else(|| {
                spare = spare.wrapping_add(1);
                Id(spare)
            });
            let id = quoted(&id.to_string());
            let has_expired = (self.new_ids.get(old) == Some(&Id(0))).then_some(Json::new(r#"{"state":"expired"}"#));
            if let Some(input) = finished.get(old).copied().or(has_expired) {
                let rest =
                    input.members().map(|(name, value)| (plain(name), value.text())).filter(|(name, _)| name != "id");
                inputs.push(members(std::iter::once(("id".to_owned(), id.as_str())).chain(rest)));
            }
            needs.push(id);
        }
        let open = step.text.strip_suffix("}}").unwrap_or(&step.text);
        let comma = if open.ends_with('{') { "" } else { "," };
        step.text = format!(r#"{open}{comma}"needs":[{}],"inputs":[{}]}}}}"#, needs.join(","), inputs.join(","));
        change_returned(&mut step.text, "needs", |list| {
            let new_ids: HashMap<_, _> = ties.needs.iter().zip(&needs).collect();
            let renamed = list.elements().map(|old| new_ids.get(&Id::parse(&plain(old))).map_or(old.text(), |new| new));
            format!("[{}]", Vec::from_iter(renamed).join(","))
        });
        step
    }
}

/// Our workers keep the ids of the jobs that a task returned in its progress, and find their results by those.
fn change_returned(step: &mut String, member: &str, change: impl FnOnce(Json<'_>) -> String) {
    let path = ["imported", "progress", "$returns", member];
    let Some(old) = path.into_iter().try_fold(Json::new(step), Json::field) else { return };
    let start = old.text().as_ptr().addr() - step.as_ptr().addr();
    let (place, new) = (start..start + old.text().len(), change(old));
    step.replace_range(place, &new);
}
