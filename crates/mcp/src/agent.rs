//! An agent's way to its space.

use std::pin::Pin;
use std::sync::Arc;

use tupled_model::call::Call;
use tupled_model::error::{Error, refuse};
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use crate::profile::Profile;

/// JSON text, or `None` for *no match*.
pub type Replying<'a> = Pin<Box<dyn Future<Output = Result<Option<String>, Error>> + Send + 'a>>;

/// One space, under one token.
pub trait Space: Send + Sync + 'static {
    fn name(&self) -> &str;

    /// The call names no space. Dropping the future ends its wait.
    fn call(&self, call: Call<'static>) -> Replying<'_>;
}

pub struct Agent {
    pub profile: Profile,
    pub space: Arc<dyn Space>,
    pub transport: &'static str,
}

impl Agent {
    pub fn call(&self, call: Call<'static>) -> Replying<'_> {
        self.space.call(call.with(Param::As, self.profile.identity()))
    }

    /// For a call that always has a result.
    pub async fn ask(&self, call: Call<'static>) -> Result<String, Error> {
        let op = call.op;
        self.call(call).await?.ok_or_else(|| refuse!(TryAgain, "the server did not carry out the {}", op.name()))
    }

    /// Ends the wait of the call with this id, or puts back what it got.
    pub async fn undo(&self, request_id: String) -> Result<(), Error> {
        self.call(Call::new(Op::Cancel, "").with(Param::RequestId, request_id)).await.map(drop)
    }
}
