//! Where an import sends its calls.

use tupled_model::call::Call;
use tupled_model::error::Error;

use crate::connection::Link;

pub trait Target {
    /// `None` is no match.
    async fn request(&self, call: Call<'static>) -> Result<Option<String>, Error>;

    /// How far a phase has got, for a target that shows it to somebody.
    fn report(&self, _phase: &str, _done: u64, _total: u64) {}
}

impl Target for Link {
    async fn request(&self, call: Call<'static>) -> Result<Option<String>, Error> {
        Link::request(self, call).await
    }
}
