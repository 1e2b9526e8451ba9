//! How long a call waits for a match.

use std::time::{Duration, Instant};

use tupled_model::call::Call;
use tupled_model::parameter::Param;
use tupled_model::time::Span;

use crate::error::Result;

/// When the caller stops waiting.
#[derive(Clone, Copy)]
pub(super) enum Wait {
    No,
    Until(Instant),
    Forever,
}

impl Wait {
    pub fn of(call: &Call<'_>) -> Result<Wait> {
        let Some(text) = call.get(Param::Wait) else { return Ok(Wait::No) };
        Ok(match text.parse::<Span>().map_err(|error| error.within("wait"))? {
            Span::ZERO => Wait::No,
            span => {
                span.to_duration().and_then(|wait| Instant::now().checked_add(wait)).map_or(Wait::Forever, Wait::Until)
            }
        })
    }

    pub fn left(self) -> Duration {
        match self {
            Wait::No => Duration::ZERO,
            Wait::Until(end) => end.saturating_duration_since(Instant::now()),
            Wait::Forever => Duration::MAX,
        }
    }
}
