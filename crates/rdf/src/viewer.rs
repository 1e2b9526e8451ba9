//! The caller of a request, and its way to the space.

use std::sync::Arc;

use arcstr::ArcStr;
use tupled_engine::Space;
use tupled_hub::{Hub, Unmatched};
use tupled_model::access::Access;
use tupled_model::error::Error;
use tupled_model::request::{Request, Scope};
use tupled_model::response::Reply;
use tupled_model::time::Now;

/// Who asks, and of which space.
#[derive(Clone)]
pub struct Viewer {
    pub hub: Hub,
    pub space: ArcStr,
    pub access: Arc<Access>,
    /// `None` leaves it to the space's setting.
    pub mediation: Option<bool>,
    /// The spaces whose graphs a task sees.
    pub scope: Scope,
    pub unmatched: Unmatched,
}

impl Viewer {
    pub async fn submit(&self, request: Request) -> Reply {
        self.hub.run(&self.space, request, &self.unmatched).await
    }

    /// Works on the space, and returns once all that it saw or did there is durable.
    pub async fn visit<T>(&self, work: impl FnOnce(&mut Space, Now) -> T) -> Result<T, Error> {
        let (outcome, position) = self.hub.with_space(&self.space, work)?;
        self.hub.settle(position).await.map(|()| outcome)
    }
}
