//! The caller of a request, and its way to the space.

use std::sync::Arc;

use arcstr::ArcStr;
use tupled_engine::Space;
use tupled_hub::{Hub, Outcome, Reply};
use tupled_model::access::Access;
use tupled_model::call::Call;
use tupled_model::error::{Error, clip};
use tupled_model::parameter::Param;
use tupled_model::request::{Parser, Request};
use tupled_model::time::Now;

use crate::refusals::invalid;

/// Who asks, and of which space.
#[derive(Clone)]
pub struct Viewer {
    pub hub: Hub,
    pub space: ArcStr,
    pub access: Arc<Access>,
    /// `None` leaves it to the space's setting.
    pub mediation: Option<bool>,
    pub unmatched: tupled_hub::Unmatched,
}

impl Viewer {
    pub fn parse(&self, call: &Call<'_>) -> Result<Request, Error> {
        Parser::for_layer(*self.hub.limits()).parse(call, &self.access)
    }

    pub async fn submit(&self, request: Request) -> Reply {
        let mut out = Vec::new();
        match self.hub.submit(&self.space, request, &mut out) {
            (Ok(Outcome::Pending(pending)), _) => {
                self.unmatched.report(pending.caller());
                pending.await
            }
            (outcome, ticket) => {
                self.hub.settle(ticket).await?;
                Ok(matches!(outcome?, Outcome::Done).then_some(out))
            }
        }
    }

    /// Works on the space, and returns once all that it saw or did there is durable.
    pub async fn visit<T>(&self, work: impl FnOnce(&mut Space, Now) -> T) -> Result<T, Error> {
        let (outcome, ticket) = self.hub.with_space(&self.space, work)?;
        self.hub.settle(ticket).await.map(|()| outcome)
    }
}

pub fn mediation(call: &Call<'_>) -> Result<Option<bool>, Error> {
    call.get(Param::Mediation).map(parse_mediation).transpose()
}

pub fn parse_mediation(text: &str) -> Result<bool, Error> {
    text.to_ascii_lowercase().parse().map_err(|_| invalid(format!("mediation: {:?} is not true or false", clip(text))))
}
