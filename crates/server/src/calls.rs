//! What a call stands to lose if its client hangs up.

use serde::Deserialize;
use serde::de::IgnoredAny;
use tupled_model::call::Call;
use tupled_model::error::{Code, Error};
use tupled_model::operation::Op;
use tupled_model::parameter::Param;
use tupled_model::time::Span;

/// Whether a call may wait for a match or run for long, and so must end when its caller hangs up or loses the right.
pub(crate) fn waits(call: &Call<'_>) -> bool {
    call.op == Op::Query
        || call.get(Param::Wait).is_some_and(|wait| wait.parse::<Span>().is_ok_and(|wait| wait != Span::ZERO))
}

/// Whether it may change the space, or move a reader on.
pub(crate) fn consumes(call: &Call<'_>) -> bool {
    call.op.changes() || call.get(Param::Reader).is_some()
}

/// As [`hands_out`], but true of any `atomic`, whose steps it does not read.
#[inline]
pub(crate) fn may_hand_out(call: &Call<'_>) -> bool {
    match call.op {
        Op::Take | Op::Claim | Op::Atomic => true,
        Op::Read => call.get(Param::Reader).is_some(),
        _ => false,
    }
}

/// Whether its reply may carry an entry that asking again would not give.
pub(crate) fn hands_out(call: &Call<'_>) -> bool {
    #[derive(Deserialize)]
    struct Step {
        op: String,
        reader: Option<IgnoredAny>,
    }
    let is_giving =
        |step: &Step| step.reader.is_some() || matches!(Op::from_name(step.op.as_bytes()), Some(Op::Take | Op::Claim));
    match call.get(Param::Steps) {
        Some(steps) => serde_json::from_str::<Vec<Step>>(steps).map_or(true, |steps| steps.iter().any(is_giving)),
        None => may_hand_out(call),
    }
}

/// Whether it would hand an entry to a client that has gone. `is_closed` is asked only if that could matter.
pub(crate) fn is_in_vain(call: &Call<'_>, is_closed: impl FnOnce() -> bool) -> bool {
    may_hand_out(call) && is_closed() && hands_out(call)
}

/// A client that has only stopped sending looks the same as one that has gone, and can still read this.
pub(crate) fn closed_too_soon() -> Error {
    let message = "it was not run, because the connection has been closed and an entry could be lost; \
                   keep both directions open until the reply has come";
    Error::new(Code::TryAgain, message)
}
