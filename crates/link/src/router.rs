//! Carries messages along their routes, and pairs questions with their answers.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::task::AbortHandle;
use tupled_engine::CallerId;

use crate::connection::Connection;
use crate::handoff::MOST_UNSETTLED;
use crate::map::{MOST_SITES, Route};
use crate::metadata::SiteId;
use crate::site::{Site, State};
use crate::wire::{Answer, Envelope, Failure, Frame, Message, Question, malformed};
use crate::{Result, refuse};

/// Questions from other sites that may be open here at once.
const MOST_SERVING: usize = 50_000;

/// A question of ours. Dropping it tells the asker that its route has broken.
pub struct Asked {
    pub to: SiteId,
    pub route: Route,
    /// The waiter that any entries are for.
    pub caller: Option<CallerId>,
    pub answer: oneshot::Sender<Result<Answer, Failure>>,
}

/// A question of another site's. Dropping it stops the work.
pub struct Serving {
    pub session: u64,
    task: AbortHandle,
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Withdraws a question that is still open when its asker stops waiting.
struct Interest<'a>(&'a Site, u64);

impl Drop for Interest<'_> {
    fn drop(&mut self) {
        let asked = self.0.state.lock().asked.remove(&self.1);
        if let Some(Asked { to, route, .. }) = asked {
            self.0.send(to, route, Message::Forget(self.1));
        }
    }
}

impl Site {
    pub async fn ask(
        &self,
        (to, route): (SiteId, Route),
        question: Question,
        caller: Option<CallerId>,
        patience: Duration,
    ) -> Result<Answer> {
        let broken = || refuse!(TryAgain, "a link on the way has gone down");
        let (answer, answered) = oneshot::channel();
        let number = {
            let mut state = self.state.lock();
            if !state.map.is_intact(&route) {
                return Err(broken());
            }
            state.last_question += 1;
            let number = state.last_question;
            state.asked.insert(number, Asked { to, route: route.clone(), caller, answer });
            number
        };
        let _interest = Interest(self, number);
        self.send(to, route, Message::Ask(number, question));
        match tokio::time::timeout(patience, answered).await {
            Ok(Ok(answer)) => answer.map_err(Into::into),
            Ok(Err(_)) => Err(broken()),
            Err(_) => Err(refuse!(TryAgain, "it did not answer within {} s", patience.as_secs())),
        }
    }

    pub fn send(&self, to: SiteId, route: Route, message: Message) {
        self.pass_on(Envelope { from: self.id(), to, route, hop: 0, message });
    }

    /// A message that cannot go on is dropped. Its sender hears from the map that the route has broken.
    fn pass_on(&self, mut envelope: Envelope) {
        let next = envelope.route.get(envelope.hop).and_then(|hop| self.state.lock().connections.get(hop).cloned());
        let Some(next) = next else { return };
        if next.permit.allows(envelope.message.need()) && (next.permit.transit || envelope.route.len() == 1) {
            envelope.message.confine(&next.permit);
            next.send(Frame::Routed(envelope).encode());
        }
    }

    /// Each end checks what crosses a link, so neither relies on the other to.
    pub fn receive(self: &Arc<Self>, by: &Connection, mut envelope: Envelope) -> Result {
        let Envelope { from, route, hop, message, .. } = &mut envelope;
        let is_lawful = route.get(*hop) == Some(&by.session)
            && route.len() <= if by.permit.transit { MOST_SITES } else { 1 }
            && (*hop > 0 || *from == by.peer)
            && *from != self.id()
            && by.permit.reversed().allows(message.need());
        if !is_lawful {
            return Err(malformed());
        }
        message.confine(&by.permit);
        *hop += 1;
        if *hop < route.len() {
            self.pass_on(envelope);
        } else if envelope.to == self.id() {
            let Envelope { from, mut route, message, .. } = envelope;
            route.reverse();
            self.deliver(from, route, message)?;
        }
        Ok(())
    }

    fn deliver(self: &Arc<Self>, from: SiteId, back: Route, message: Message) -> Result {
        match message {
            Message::Ask(number, question) if question.is_too_large() => {
                let error = refuse!(Limit, "the template is too large to cross a link");
                self.send(from, back, Message::Answer(number, Err(error.into())))
            }
            Message::Offer(offer) if offer.parcels.len() > MOST_UNSETTLED => return Err(malformed()),
            Message::Ask(number, question) => self.serve(from, back, number, question),
            Message::Forget(number) => drop(self.state.lock().serving.remove(&(from, number))),
            Message::Answer(number, answer) => {
                if let Some(asked) = self.state.lock().take_asked(from, number) {
                    _ = asked.answer.send(answer);
                }
            }
            Message::Offer(offer) => self.take_offer(from, back, &offer)?,
            Message::Verdicts(verdicts) => self.take_verdicts(from, verdicts)?,
        }
        Ok(())
    }

    fn serve(self: &Arc<Self>, from: SiteId, back: Route, number: u64, question: Question) {
        let mut state = self.state.lock();
        if state.serving.len() >= MOST_SERVING {
            drop(state);
            let busy = refuse!(Limit, "it is already answering {MOST_SERVING} questions from other spaces");
            return self.send(from, back, Message::Answer(number, Err(busy.into())));
        }
        let (site, session) = (self.clone(), back[0]);
        let task = self.spawn(async move {
            let answer = site.answer(from, &back, number, question).await;
            if let Some(answer) = answer.map_err(Failure::from).transpose() {
                site.send(from, back, Message::Answer(number, answer));
            }
            site.state.lock().serving.remove(&(from, number));
        });
        state.serving.insert((from, number), Serving { session, task });
    }
}

impl State {
    pub fn take_asked(&mut self, from: SiteId, number: u64) -> Option<Asked> {
        self.asked.get(&number).filter(|asked| asked.to == from)?;
        self.asked.remove(&number)
    }
}
