//! Checks each message that comes over a link, and passes it on or acts on it.

use std::sync::Arc;

use tupled_model::error::{Error, Exceeded};

use crate::connection::Connection;
use crate::error::Result;
use crate::handoff::parcel::MOST_UNSETTLED;
use crate::map::{MOST_SITES, Route};
use crate::metadata::SiteId;
use crate::site::Site;
use crate::state::Serving;
use crate::wire::{Envelope, Failure, Message, Question, malformed};

/// Questions from other sites that may be open here at once.
const MOST_SERVING: usize = 50_000;

impl Site {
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
                let error = Error::limit(Exceeded::Size, "the template is too large to cross a link");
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
            let busy = format!("it is already answering {MOST_SERVING} questions from other spaces");
            let busy = Error::limit(Exceeded::Count, busy);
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
