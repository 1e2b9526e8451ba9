//! Calls whose replies leave the server as JSON: one alone, or several with no other caller's between them.

use std::sync::Arc;

use tupled_model::access::Access;
use tupled_model::call::Call;
use tupled_model::error::{Error, Exceeded};
use tupled_model::response::Reply;

use crate::hub::Hub;
use crate::pending::Outcome;

/// JSON text, or `None` for *no match*.
pub type TextReply = Result<Option<Vec<u8>>, Error>;

/// Microseconds of searching, after which even calls that were sent together let others in.
pub(crate) const MOST_WORK: usize = 32_000;

impl Hub {
    pub fn render(&self, reply: Reply) -> TextReply {
        Ok(reply?.map(|response| response.to_json(self.now())))
    }

    pub async fn call_for_text(&self, call: Call<'_>, access: &Arc<Access>) -> TextReply {
        self.render(self.call(call, access).await)
    }

    /// Gives a reply for each call, as a Redis client's `MULTI` needs, and a refusal does not stop the rest. Neighbouring calls to
    /// one space share a hold of its lock, and so a commit. The hold ends at a call that the engine does not answer at once.
    pub async fn call_together(&self, calls: &[Call<'_>], access: &Arc<Access>) -> Vec<TextReply> {
        let (mut session, limit) = (self.session(), self.limits().request);
        let (mut replies, mut bytes, mut most_calls) = (Vec::with_capacity(calls.len()), 0, usize::MAX);
        while replies.len() < calls.len() && bytes < limit {
            for call in calls[replies.len()..].iter().take(most_calls) {
                if !session.accepts(call) {
                    break;
                }
                session.prepare(Ok(call), access);
            }
            let outcomes: Vec<_> = session.run(limit - bytes, MOST_WORK).collect();
            // What did not run is parsed again, which must not take quadratic time.
            most_calls = 64 * outcomes.len();
            for outcome in outcomes {
                let reply = self.render(match outcome {
                    Outcome::Ready(reply) => reply,
                    Outcome::Pending(pending) => pending.await,
                });
                bytes += reply.iter().flatten().map(Vec::len).sum::<usize>();
                replies.push(reply);
            }
        }
        let too_large = format!(
            "it was not run, since the replies before it have reached the limit of {limit} bytes; \
             send fewer commands together, or raise the server's --max-request"
        );
        replies.resize(calls.len(), Err(Error::limit(Exceeded::Size, too_large)));
        session.settle().await.map_or_else(|error| vec![Err(error); calls.len()], |()| replies)
    }
}
