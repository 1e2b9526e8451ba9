//! Several calls with no other caller's between them, as in a Redis client's `MULTI`.

use std::sync::Arc;

use tupled_engine::access::Access;
use tupled_engine::call::Call;
use tupled_engine::error::{Error, Exceeded};

use crate::{Hub, Outcome, Pending, Reply, Session};

impl Hub {
    /// Gives a reply for each call, and a refusal does not stop the rest. Neighbouring calls to one space share a hold
    /// of its lock, and so a commit. The hold ends at a call that the engine does not answer at once.
    pub async fn call_together(&self, calls: &[Call<'_>], access: &Arc<Access>) -> Vec<Reply> {
        let mut session = self.session();
        let mut replies = Replies { given: Vec::with_capacity(calls.len()), bytes: 0, limit: self.limits().request };
        while let Some(pending) = replies.run(&mut session, calls, access) {
            replies.push(pending.await);
        }
        match session.settle().await {
            Ok(()) => replies.given,
            Err(error) => vec![Err(error); calls.len()],
        }
    }
}

struct Replies {
    given: Vec<Reply>,
    bytes: usize,
    limit: usize,
}

impl Replies {
    /// Runs the calls that have no reply yet, up to one whose reply comes later.
    fn run(&mut self, session: &mut Session, calls: &[Call<'_>], access: &Arc<Access>) -> Option<Pending> {
        let mut batch = session.batch();
        for call in &calls[self.given.len()..] {
            let mut out = Vec::new();
            let outcome =
                if self.bytes < self.limit { batch.run(call, access, &mut out) } else { Err(self.too_large()) };
            self.push(match outcome {
                Ok(Outcome::Pending(pending)) => return Some(pending),
                outcome => outcome.map(|outcome| matches!(outcome, Outcome::Done).then_some(out)),
            });
        }
        None
    }

    fn push(&mut self, reply: Reply) {
        self.bytes += reply.iter().flatten().map(Vec::len).sum::<usize>();
        self.given.push(reply);
    }

    fn too_large(&self) -> Error {
        let limit = self.limit;
        let message = format!(
            "it was not run, since the replies before it have reached the limit of {limit} bytes; \
             send fewer commands together, or raise the server's --max-request"
        );
        Error::limit(Exceeded::Size, message)
    }
}
