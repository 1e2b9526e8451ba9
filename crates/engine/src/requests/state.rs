//! What is known of one request, and what cancelling it would take back.

use arcstr::ArcStr;
use tupled_model::entry::Entry;
use tupled_model::error::Error;
use tupled_model::request::Request;
use tupled_model::response::Response;
use tupled_model::token::{Id, TxnToken};

use crate::halt::CallerId;

#[derive(Debug)]
pub(crate) enum RequestState {
    /// Nothing came of it, so a repeat runs afresh.
    Open,
    Waiting(CallerId),
    Done(Response, Undo),
    /// A read was answered. A repeat reads again, but must not wait: its client has stopped listening for it.
    Seen,
    NoMatch,
    Refused(Error),
    Cancelled,
}

/// How much of a response `cancel` takes back.
#[derive(Debug)]
pub(crate) enum Undo {
    Nothing,
    Claims,
    TakesAndClaims,
    TakesIn(Box<TxnToken>),
    Reader(ArcStr),
    /// Format 1 stored the response as text, and this beside it.
    Listed(Box<Given>),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Given {
    pub taken: Vec<Entry>,
    /// The takes were inside this transaction.
    pub txn: Option<TxnToken>,
    /// With their fences.
    pub claimed: Vec<(Id, u64)>,
    /// A reader, and the positions that it was given.
    pub read: Option<(ArcStr, Vec<u64>)>,
}

impl Undo {
    pub fn of(request: &Request) -> Undo {
        // Putting back what an atomic step took, while its other changes stood, would break it in two.
        let only_searches = request.action.steps().iter().all(|step| step.template().is_some());
        match (request.action.fetch().and_then(|fetch| fetch.reader.clone()), request.txn) {
            (Some(reader), _) => Undo::Reader(reader),
            _ if !only_searches => Undo::Claims,
            (_, Some(txn)) => Undo::TakesIn(Box::new(txn)),
            _ => Undo::TakesAndClaims,
        }
    }

    /// `None` if there is nothing to take back.
    pub fn given(&self, response: &Response) -> Option<Given> {
        let mut given = match self {
            Undo::Nothing => return None,
            Undo::Listed(given) => return Some((**given).clone()),
            Undo::TakesIn(txn) => Given { txn: Some(**txn), ..Given::default() },
            Undo::Reader(name) => Given { read: Some((name.clone(), Vec::new())), ..Given::default() },
            Undo::Claims | Undo::TakesAndClaims => Given::default(),
        };
        response.for_each(&mut |part| match (part, &mut given.read) {
            (Response::Entry(entry), Some((_, positions))) => positions.extend(entry.reader_position()),
            (Response::Taken(entry), _) if !matches!(self, Undo::Claims) => given.taken.push(entry.clone()),
            _ => given.claimed.extend(part.claim().map(|claim| (claim.id, claim.fence))),
        });
        (!given.taken.is_empty() || !given.claimed.is_empty() || given.read.is_some()).then_some(given)
    }
}
