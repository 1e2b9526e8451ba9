//! A command whose reply comes later: a wait, a long job, an `EXEC`, or one that another node serves.

use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tupled_hub::TextReply;
use tupled_model::access::Access;
use tupled_model::call::Call;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use super::reply::Answer;
use crate::calls::{consumes, hands_out, waits};

pub(super) struct PendingCommand {
    progress: Progress,
    /// These two end when their client hangs up. Anything else is finished, for a client that has only stopped sending.
    pub waits: bool,
    pub hands_out: bool,
    pub consumes: bool,
    pub access: Arc<Access>,
    /// The space and request id by which the next command may overtake it, until that command has been looked at.
    pub name: Option<(String, String)>,
}

enum Progress {
    Running(BoxFuture<'static, Answer>),
    Answered(Answer),
}

impl PendingCommand {
    pub fn new(call: &Call<'_>, access: &Arc<Access>, reply: impl Future<Output = TextReply> + Send + 'static) -> Self {
        let (id, waits) = (call.get(Param::RequestId).filter(|_| call.op != Op::Cancel), waits(call));
        PendingCommand {
            progress: Progress::Running(reply.map(Answer::One).boxed()),
            waits,
            hands_out: !waits && hands_out(call),
            consumes: consumes(call),
            access: access.clone(),
            name: id.map(|id| (call.space.to_string(), id.to_owned())),
        }
    }

    pub fn exec(hands_out: bool, access: Arc<Access>, answer: BoxFuture<'static, Answer>) -> Self {
        let progress = Progress::Running(answer);
        PendingCommand { progress, waits: false, hands_out, consumes: true, access, name: None }
    }

    /// Ready at the moment when the answer arrives, and not again.
    pub fn poll_answer(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        match &mut self.progress {
            Progress::Running(answer) => answer.as_mut().poll(cx).map(|answer| self.finish(answer)),
            Progress::Answered(_) => Poll::Pending,
        }
    }

    /// Hangs up, if it is still running.
    pub fn finish(&mut self, answer: Answer) {
        (self.progress, self.waits, self.hands_out, self.name) = (Progress::Answered(answer), false, false, None);
    }

    pub fn answer(&self) -> Option<&Answer> {
        match &self.progress {
            Progress::Running(_) => None,
            Progress::Answered(answer) => Some(answer),
        }
    }
}
