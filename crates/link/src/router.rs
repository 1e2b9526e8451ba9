//! Sends messages along their routes, and waits for the answers to questions.

use std::time::Duration;

use tokio::sync::oneshot;
use tupled_engine::CallerId;
use tupled_model::error::refuse;

use crate::error::Result;
use crate::map::Route;
use crate::metadata::SiteId;
use crate::site::Site;
use crate::state::Asked;
use crate::wire::{Answer, Envelope, Frame, Message, Question};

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
    pub fn pass_on(&self, mut envelope: Envelope) {
        let next = envelope.route.get(envelope.hop).and_then(|hop| self.state.lock().connections.get(hop).cloned());
        let Some(next) = next else { return };
        if next.permit.allows(envelope.message.need()) && (next.permit.transit || envelope.route.len() == 1) {
            envelope.message.confine(&next.permit);
            next.send_news();
            next.send(Frame::Routed(envelope).encode());
        }
    }
}
