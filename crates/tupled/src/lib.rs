//! A tuple space: write JSON entries, and read, take, claim or follow them by content.

mod address;
mod background;
mod builder;
mod error;
mod remote;
mod slot;
mod space;

pub use address::{Address, Stream, Transport};
pub use builder::Builder;
pub use error::{Error, Result};
pub use space::Space;
pub use tupled_engine::call::Call;
pub use tupled_engine::error::Code;
pub use tupled_engine::operation::Op;
pub use tupled_engine::parameter::Param;
