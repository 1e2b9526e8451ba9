//! `read`, `take` and `claim`.

use std::sync::Arc;

use tupled_model::access::Access;
use tupled_model::error::Error;
use tupled_model::event::EventKind;
use tupled_model::request::{Fetch, Verb};
use tupled_model::response::Response;
use tupled_model::token::Id;

use super::allowance::{Allowance, PAGE_BYTES};
use super::claims;
use crate::draft::Draft;
use crate::halt::{Attempt, Halt, Shortfall};
use crate::search::{Filter, Purpose};

#[inline]
pub(crate) fn filter<'a>(fetch: &'a Fetch, access: &'a Arc<Access>) -> Filter<'a> {
    let purpose = if fetch.verb == Verb::Read { Purpose::Read } else { Purpose::Take };
    Filter { template: &fetch.template, purpose, caller: fetch.caller.as_ref(), access, hidden: None }
}

#[inline]
pub(super) fn fetch(
    draft: &mut Draft,
    fetch: &Fetch,
    access: &Arc<Access>,
    among: Option<&[Id]>,
    allowance: &mut Allowance,
) -> Attempt<Response> {
    let ids = draft.search(filter(fetch, access), &fetch.order, fetch.limit.unwrap_or(1), among)?;
    if ids.len() < fetch.min {
        return Err(Halt::NoMatch(Shortfall { step: 0, entries: fetch.min - ids.len() }));
    }
    Ok(hand_out(draft, fetch, &ids, allowance)?)
}

/// Hands out as many as fit in a reply.
#[inline]
pub(super) fn hand_out(
    draft: &mut Draft,
    fetch: &Fetch,
    ids: &[Id],
    allowance: &mut Allowance,
) -> Result<Response, Error> {
    let (mut given, mut bytes) = (Vec::new(), 0);
    for id in ids {
        if given.len() >= fetch.min && bytes > PAGE_BYTES {
            break;
        }
        let one = hand_out_one(draft, fetch, *id);
        let weight = one.entry().map_or(0, |entry| entry.shown_len());
        allowance.count_given(weight)?;
        if fetch.limit.is_none() {
            return Ok(one);
        }
        bytes += weight;
        given.push(one);
    }
    Ok(Response::Many(given))
}

#[inline]
fn hand_out_one(draft: &mut Draft, fetch: &Fetch, id: Id) -> Response {
    const THERE: &str = "a search finds only what is there";
    match fetch.verb {
        Verb::Read => {
            draft.observe_read(id);
            Response::Entry(draft.store().get(id).expect(THERE).clone())
        }
        Verb::Take => Response::Taken(draft.remove(EventKind::Taken, id).expect(THERE).clone()),
        Verb::Claim { lease, counted } => {
            let entry = draft.store().get(id).expect(THERE).clone();
            claims::claim(draft, entry, lease, counted, fetch.caller.as_ref())
        }
    }
}
