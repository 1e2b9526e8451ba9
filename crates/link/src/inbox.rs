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
use crate::tree;
use crate::wire::{Envelope, Failure, Message, Report, malformed};

/// Questions from other sites that may be open here at once.
const MOST_SERVING: usize = 50_000;

impl Site {
    /// Each end checks what crosses a link, so neither relies on the other to.
    pub fn receive(self: &Arc<Self>, by: &Connection, mut envelope: Envelope) -> Result {
        let Envelope { from, route, hop, message, .. } = &mut envelope;
        let senders = by.permit.reversed();
        let is_lawful = route.get(*hop) == Some(&by.session)
            && route.len() <= if by.permit.transit { MOST_SITES } else { 1 }
            && (*hop > 0 || *from == by.peer)
            && *from != self.id()
            && senders.allows(message.need())
            && match message {
                Message::Spread(_, spread) => {
                    route.len() == 1
                        && spread.origin != self.id()
                        && (by.permit.transit || !spread.goes_beyond(by.peer))
                }
                _ => true,
            };
        if !is_lawful {
            return Err(malformed());
        }
        message.confine(&senders);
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
            Message::Offer(offer) if offer.parcels.len() > MOST_UNSETTLED => return Err(malformed()),
            Message::Ask(number, question) => match self.obstacle(question.is_too_large()) {
                Some(error) => self.send(from, back, Message::Answer(number, Err(error.into()))),
                None => self.serve((from, number), back[0], |site| async move {
                    let answer = site.answer(from, &back, number, question).await;
                    if let Some(answer) = answer.map_err(Failure::from).transpose() {
                        site.send(from, back, Message::Answer(number, answer));
                    }
                }),
            },
            Message::Spread(number, spread) => match self.obstacle(spread.is_too_large()) {
                Some(error) => {
                    let sites = tree::sites(&spread.stops).take(MOST_SITES);
                    let reports = sites.map(|site| Report::new(site, Err(error.clone()))).collect();
                    self.send(from, back, Message::Reports(number, reports))
                }
                None => self.serve((from, number), back[0], |site| async move {
                    site.relay((from, back[0]), number, spread).await
                }),
            },
            Message::Reports(number, reports) => self.take_reports(from, number, reports),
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

    /// Why a question cannot be taken on.
    fn obstacle(&self, is_too_large: bool) -> Option<Error> {
        if is_too_large {
            return Some(Error::limit(Exceeded::Size, "the template is too large to cross a link"));
        }
        let busy = || format!("it is already answering {MOST_SERVING} questions from other spaces");
        (self.state.lock().serving.len() >= MOST_SERVING).then(|| Error::limit(Exceeded::Count, busy()))
    }

    fn serve<F>(self: &Arc<Self>, question: (SiteId, u64), session: u64, work: impl FnOnce(Arc<Site>) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (site, work, mut state) = (self.clone(), work(self.clone()), self.state.lock());
        let task = self.spawn(async move {
            work.await;
            site.state.lock().serving.remove(&question);
        });
        state.serving.insert(question, Serving { session, task });
    }
}
