//! Runs one step, or the steps of an `atomic`.

use std::sync::Arc;

use super::{Attempt, Halt, OK, Space};
use crate::access::Access;
use crate::error::Error;
use crate::limits::{Limits, at_most};
use crate::request::{Action, Step};
use crate::store::{Filter, Order, Purpose, Search};
use crate::template::Template;
use crate::token::Id;

/// What is left of the limits on one request. Rules draw on it too.
pub(super) struct Allowance {
    limits: Limits,
    steps: usize,
    bytes: usize,
}

impl Allowance {
    pub fn new(limits: Limits) -> Allowance {
        Allowance { limits, steps: 0, bytes: 0 }
    }

    pub fn count_step(&mut self) -> Result<(), Error> {
        self.steps += 1;
        at_most("the number of steps, with the writes of rules,", self.steps, self.limits.batch, "--max-batch")
    }

    pub fn count_bytes(&mut self, bytes: usize) -> Result<(), Error> {
        self.bytes += bytes;
        at_most("the number of bytes written", self.bytes, self.limits.request, "--max-request")
    }
}

impl Space {
    #[inline]
    pub(super) fn run_and_admit(
        &mut self,
        action: &Action,
        access: &Arc<Access>,
        among: Option<&[Id]>,
        out: &mut Vec<u8>,
    ) -> Attempt {
        self.run(action, access, among, out)?;
        Ok(self.admit(0)?)
    }

    #[inline]
    pub(super) fn run(
        &mut self,
        action: &Action,
        access: &Arc<Access>,
        among: Option<&[Id]>,
        out: &mut Vec<u8>,
    ) -> Attempt {
        let mut allowance = Allowance::new(self.limits);
        match action {
            Action::Step(Step::Ack(claim))
                if let Some(again) = self.finished.ack_of(*claim, self.history.id)
                    && !self.transactions.is_observing() =>
            {
                super::claims::show_ack(again, out);
                Ok(())
            }
            Action::Step(step) => self.step(step, access, among, &mut allowance, out),
            _ => self.atomic(action.steps(), access, &mut allowance, out),
        }
    }

    fn atomic(
        &mut self,
        steps: &[Step],
        access: &Arc<Access>,
        allowance: &mut Allowance,
        out: &mut Vec<u8>,
    ) -> Attempt {
        let start = out.len();
        for (position, step) in (1..).zip(steps) {
            self.lack.step = position - 1;
            out.push(if position == 1 { b'[' } else { b',' });
            self.step(step, access, None, allowance, out).map_err(|halt| match halt {
                Halt::Refused(error) => Halt::Refused(error.within(format_args!("step {position}"))),
                halt => halt,
            })?;
            at_most(
                "the reply's size in bytes",
                out.len() - start,
                self.limits.request.saturating_mul(2),
                "--max-request",
            )?;
        }
        out.push(b']');
        if let Some(undo) = self.undo.as_mut().filter(|_| steps.iter().any(|step| step.template().is_none())) {
            // Putting back what it took, while its other changes stood, would break the atomic step in two.
            undo.taken.clear();
        }
        Ok(())
    }

    #[inline]
    fn step(
        &mut self,
        step: &Step,
        access: &Arc<Access>,
        among: Option<&[Id]>,
        allowance: &mut Allowance,
        out: &mut Vec<u8>,
    ) -> Attempt {
        allowance.count_step()?;
        match step {
            Step::Write(write) => self.write(write, access, allowance, out)?,
            Step::Fetch(fetch) => self.fetch(fetch, access, among, out)?,
            Step::Ack(claim) => self.ack(*claim, access, out)?,
            Step::Update(update) => self.update(update, access, allowance, out)?,
            Step::Delete { id, if_version } => self.delete(*id, *if_version, access, out)?,
            Step::Absent(template) => {
                self.require_absent(template, access)?;
                self.transactions.observe_absence(template);
                out.extend_from_slice(OK);
            }
        }
        Ok(())
    }

    pub(super) fn require_absent(&mut self, template: &Arc<Template>, access: &Arc<Access>) -> Attempt {
        let filter = Filter { template, purpose: Purpose::Live, caller: None, access };
        let live = self.store.search(&Search { filter, order: &Order::Oldest, want: 1, shuffle: 0 })?;
        if live.is_empty() { Ok(()) } else { Err(Halt::NoMatch) }
    }
}
