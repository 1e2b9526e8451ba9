//! A command whose reply comes later: a wait, a long job, or one that another node serves.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use tupled_engine::access::Access;
use tupled_engine::call::Call;
use tupled_engine::operation::Op;
use tupled_engine::parameter::Param;
use tupled_hub::Reply;

use crate::shared::{consumes, waits};

pub(super) struct Flight {
    progress: Progress,
    /// Whether it ends when its client hangs up. Anything else is finished, for a client that has only stopped sending.
    pub waits: bool,
    pub consumes: bool,
    pub access: Arc<Access>,
    /// The space and request id by which the next command may overtake it, until that command has been looked at.
    pub name: Option<(String, String)>,
}

enum Progress {
    Running(Pin<Box<dyn Future<Output = Reply> + Send>>),
    Landed(Reply),
}

impl Flight {
    pub fn new(call: &Call<'_>, access: &Arc<Access>, reply: Pin<Box<dyn Future<Output = Reply> + Send>>) -> Flight {
        let id = call.get(Param::RequestId).filter(|_| call.op != Op::Cancel);
        Flight {
            progress: Progress::Running(reply),
            waits: waits(call),
            consumes: consumes(call),
            access: access.clone(),
            name: id.map(|id| (call.space.to_string(), id.to_owned())),
        }
    }

    /// Ready at the moment when the reply arrives, and not again.
    pub fn poll_landing(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        match &mut self.progress {
            Progress::Running(reply) => reply.as_mut().poll(cx).map(|reply| self.land(reply)),
            Progress::Landed(_) => Poll::Pending,
        }
    }

    /// Hangs up, if it is still running.
    pub fn land(&mut self, reply: Reply) {
        (self.progress, self.waits, self.name) = (Progress::Landed(reply), false, None);
    }

    pub fn reply(&self) -> Option<&Reply> {
        match &self.progress {
            Progress::Running(_) => None,
            Progress::Landed(reply) => Some(reply),
        }
    }
}
