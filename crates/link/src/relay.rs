//! A site's part in a question that is put to many: it passes it on, answers it, and bundles the answers.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::sleep;

use crate::metadata::SiteId;
use crate::site::Site;
use crate::tree::Addressee;
use crate::wire::{Message, Question, Report, Spread, Timing, Worth, malformed};

/// A bundle goes as soon as it is this large.
const BUNDLE_BYTES: usize = 1 << 20;
const BREATH: Duration = Duration::from_millis(5);

impl Site {
    /// `back` is the neighbour that the question came from, and the session with it.
    pub async fn relay(self: &Arc<Self>, back: (SiteId, u64), number: u64, spread: Spread) {
        let Spread { origin, question, stops, timing } = spread;
        let Some((own, beyond)) = stops.split_first() else { return };
        // Those further out give up on a slow site sooner, so that their bundles are in time for this one's.
        let sooner = Timing { hold: timing.hold.saturating_sub(timing.step), ..timing };
        let mut gathering = self.pass_down(origin, &question, beyond, sooner);
        let mut own_report = pin!(self.own_report(origin, own.asked.as_ref(), question));
        let mut hold = pin!(sleep(timing.hold));
        let (mut answering, mut hearing, mut holding, mut eager) = (true, true, true, timing.eager);
        let mut bundle = Vec::<Report>::new();
        while answering || hearing {
            tokio::select! {
                biased;
                report = &mut own_report, if answering => {
                    answering = false;
                    bundle.extend(report);
                }
                reports = gathering.reports.recv(), if hearing => bundle.extend(reports.into_iter().flatten()),
                () = &mut hold, if holding => holding = false,
            }
            hearing &= !(gathering.reports.is_closed() && gathering.reports.is_empty());
            let has = |worth| bundle.iter().any(|report| report.worth == worth);
            let is_urgent = (eager && has(Worth::Found)) || (timing.eager && has(Worth::Refused));
            let is_large = bundle.iter().map(Report::size).sum::<usize>() >= BUNDLE_BYTES;
            if !bundle.is_empty() && (is_urgent || is_large || !holding || !(answering || hearing)) {
                eager &= !has(Worth::Found);
                self.pass_up(back, Message::Reports(number, std::mem::take(&mut bundle))).await;
            }
        }
    }

    async fn own_report(
        self: &Arc<Self>,
        origin: SiteId,
        asked: Option<&Addressee>,
        mut question: Question,
    ) -> Option<Report> {
        let Addressee { site, words } = asked?;
        if let Some(query) = question.query_mut() {
            query.words.extend_from_slice(words);
        }
        let answer = if *site == self.id() { self.answer_aloud(origin, question).await } else { Err(malformed()) };
        Some(Report::new(*site, answer))
    }

    /// Many large answers at once would otherwise overfill the connection's queue, which breaks the link.
    async fn pass_up(&self, (peer, session): (SiteId, u64), message: Message) {
        let Some(connection) = self.state.lock().connections.get(&session).cloned() else { return };
        while connection.queued.load(Relaxed) > connection.largest / 4 && !connection.is_closing() {
            sleep(BREATH).await;
        }
        self.send(peer, vec![session], message);
    }
}
