//! A layer's own question to linked spaces, and what comes of it.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use tupled_model::access::Access;
use tupled_model::error::Error;
use tupled_model::request::Scope;

/// A question that changes nothing.
#[derive(Clone, Debug)]
pub struct Inquiry {
    /// Says which layer is to answer, and how it is to read the body.
    pub topic: String,
    /// At most 32 MiB.
    pub body: Vec<u8>,
    /// For the whole round, and at most a minute.
    pub patience: Duration,
    /// For each space's answer, and at most 32 MiB. A larger one becomes that space's `LIMIT`.
    pub most_bytes: usize,
    /// The [id](Heard::id) of the one that is to be asked, among those in the scope.
    pub only: Option<u64>,
}

/// What one space said. Where no one route to it shares all that the others do, it is heard once for each.
#[derive(Debug)]
pub struct Heard {
    /// The same for as long as the space and its routes are.
    pub id: u64,
    pub space: u64,
    pub name: String,
    pub answer: Result<Vec<u8>, Error>,
}

impl Heard {
    /// Names this space alone.
    pub fn scope(&self) -> Scope {
        Scope::Named(format!("s{:014x}", self.space).into())
    }
}

#[derive(Debug, Default)]
pub struct Survey {
    /// Whether the scope covers the asker's own space, which is not asked.
    pub here: bool,
    /// In order of id. Those that may show the caller nothing are left out.
    pub heard: Vec<Heard>,
    /// The spaces that are down, were too slow, or have no layer that knows the topic.
    pub unreachable: Vec<String>,
}

/// A linked space that may not see all of the asker's, because of a link on the way. No question may tell it more.
#[derive(Clone, Debug)]
pub struct Outsider {
    /// As in [`Heard`].
    pub id: u64,
    /// The caller's, narrowed to what it may see.
    pub access: Arc<Access>,
    /// Within that, it may also see the asker's other linked spaces.
    pub sees_beyond: bool,
    /// What it says may be told to no other space.
    pub is_private: bool,
}

pub type Answering = Pin<Box<dyn Future<Output = Result<Vec<u8>, Error>> + Send>>;
pub type Surveying = Pin<Box<dyn Future<Output = Result<Survey, Error>> + Send>>;
