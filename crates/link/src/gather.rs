//! Asks many sites at once. The question goes down a tree, and the answers come back up it in bundles.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use crate::error::Result;
use crate::metadata::SiteId;
use crate::parts::{Part, Parts};
use crate::site::Site;
use crate::state::Branch;
use crate::tree::{self, Addressee, Stop};
use crate::wire::{Answer, Message, Question, Report, Spread, Timing};

/// The longest that one slow site holds up the answers of others.
const LONGEST_HOLD: Duration = Duration::from_millis(2500);

/// How a round is timed.
#[derive(Clone, Copy)]
pub struct Round {
    /// How long the question itself waits for a match.
    pub wait: Duration,
    /// How much longer a site may take.
    pub patience: Duration,
    /// The first answer that has anything in it is wanted at once.
    pub eager: bool,
}

impl Round {
    /// One whose answers are all needed.
    pub fn whole(patience: Duration) -> Round {
        Round { wait: Duration::ZERO, patience, eager: false }
    }
}

/// The reports from beyond some neighbours: one for each site, and then no more. Dropping it withdraws the question.
pub struct Gathering<'a> {
    site: &'a Site,
    numbers: Vec<u64>,
    pub reports: mpsc::UnboundedReceiver<Vec<Report>>,
}

impl Gathering<'_> {
    /// Each site that has yet to answer is then reported as out of reach.
    fn withdraw(&mut self) {
        for number in self.numbers.drain(..) {
            let branch = self.site.state.lock().branches.remove(&number);
            if let Some(branch) = branch {
                self.site.send(branch.peer, vec![branch.session], Message::Forget(number));
            }
        }
    }
}

impl Drop for Gathering<'_> {
    fn drop(&mut self) {
        self.withdraw();
    }
}

impl Site {
    /// Gives each part's answer once, in any order.
    pub fn ask_all<'a>(
        &'a self,
        parts: Parts,
        question: &Question,
        round: Round,
    ) -> impl Stream<Item = (Part, Result<Answer>)> + Unpin + Send + use<'a> {
        self.ask_each(parts, &Addressee::from, question, round)
    }

    /// The same, where the sites may have options of their own.
    pub fn ask_each<'a>(
        &'a self,
        parts: Parts,
        address: &dyn Fn(SiteId) -> Addressee,
        question: &Question,
        round: Round,
    ) -> impl Stream<Item = (Part, Result<Answer>)> + Unpin + Send + use<'a> {
        let mut trees = BTreeMap::<_, Vec<_>>::new();
        for (Part { site, bounds }, route) in parts {
            trees.entry(bounds).or_default().push((address(site), route));
        }
        let mut answers = stream::SelectAll::new();
        for (bounds, routes) in trees {
            let mut question = question.clone();
            if let Some(query) = question.query_mut() {
                query.keep_to(&bounds);
            }
            let tree = self.ask_tree(&tree::join(routes), question, round);
            answers.push(tree.map(move |(site, answer)| (Part { site, bounds: bounds.clone() }, answer)));
        }
        answers
    }

    fn ask_tree<'a>(
        &'a self,
        stops: &[Stop],
        question: Question,
        Round { wait, patience, eager }: Round,
    ) -> impl Stream<Item = (SiteId, Result<Answer>)> + Unpin + Send + use<'a> {
        let height = stops.iter().map(|stop| stop.depth + 1).max().unwrap_or(1);
        let hold = LONGEST_HOLD.min(patience / 2);
        let timing = Timing { hold: wait + hold, step: hold / height as u32, eager };
        let deadline = Instant::now() + wait + patience;
        let bundles =
            stream::unfold(self.pass_down(self.id(), &question, stops, timing), move |mut gathering| async move {
                let bundle = match timeout_at(deadline, gathering.reports.recv()).await {
                    Ok(bundle) => bundle,
                    Err(_) => {
                        gathering.withdraw();
                        gathering.reports.recv().await
                    }
                };
                Some((stream::iter(bundle?), gathering))
            });
        Box::pin(bundles.flatten().map(|report| (report.site, report.answer())))
    }

    /// Sends each neighbour among the stops its part of the tree.
    pub fn pass_down(&self, origin: SiteId, question: &Question, stops: &[Stop], timing: Timing) -> Gathering<'_> {
        let ((sender, reports), mut numbers) = (mpsc::unbounded_channel(), Vec::new());
        for stops in tree::branches(stops) {
            let (session, awaited) = (stops[0].session, tree::sites(stops).collect());
            let mut branch = Branch { peer: SiteId::default(), session, awaited, reports: sender.clone() };
            let spread = Spread { origin, question: question.clone(), stops: stops.into(), timing };
            let mut state = self.state.lock();
            let Some(next) = state.connections.get(&session) else { continue };
            if !next.permit.allows(question.need()) || (!next.permit.transit && spread.goes_beyond(self.id())) {
                continue;
            }
            let peer = next.peer;
            branch.peer = peer;
            state.last_question += 1;
            let number = state.last_question;
            state.branches.insert(number, branch);
            drop(state);
            numbers.push(number);
            self.send(peer, vec![session], Message::Spread(number, spread));
        }
        Gathering { site: self, numbers, reports }
    }

    pub fn take_reports(&self, from: SiteId, number: u64, mut reports: Vec<Report>) {
        let branches = &mut self.state.lock().branches;
        let Some(branch) = branches.get_mut(&number).filter(|branch| branch.peer == from) else { return };
        reports.retain(|report| branch.awaited.remove(&report.site));
        if !reports.is_empty() {
            _ = branch.reports.send(reports);
        }
        if branch.awaited.is_empty() {
            branches.remove(&number);
        }
    }
}
