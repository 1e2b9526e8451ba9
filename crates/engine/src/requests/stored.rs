//! How a finished request is stored. Its first number says in which form, and 1 to 4 are those of format 1.

use tupled_model::codec::{Decoder, put_bytes, put_number, put_status};
use tupled_model::entry::Entry;
use tupled_model::error::{Code, Error, Exceeded};
use tupled_model::log_record::Damaged;
use tupled_model::response::{Effect, Response, Written};
use tupled_model::time::{Now, Time};
use tupled_model::token::Id;

use super::state::{Given, RequestState, Undo};

const UNKNOWN: Damaged = Damaged("a remembered request has an unknown outcome");

/// Finds the text of an entry by its id and version.
pub(super) type Resolve<'a> = dyn FnMut(Id, u64) -> Option<Entry> + 'a;

pub(super) fn put_state(out: &mut Vec<u8>, state: &RequestState, now: Now) {
    let (response, undo) = match state {
        RequestState::Done(response, undo) => (response, undo),
        RequestState::NoMatch => return out.push(10),
        RequestState::Refused(error) => {
            out.push(11);
            let texts = [error.code.name(), error.exceeded.map_or("", Exceeded::name), &error.message];
            return texts.into_iter().for_each(|text| put_bytes(out, text));
        }
        _ => return out.push(0),
    };
    match (response, undo) {
        (Response::Written(Written { id, version: 1, graph: None, effect: Effect::Stored }), _) => {
            out.push(5);
            return put_number(out, id.0);
        }
        // Only a drop stores it again, and that leaves nothing to take back.
        (_, Undo::Nothing | Undo::Listed(_) | Undo::TakesIn(_)) => out.push(6),
        (_, Undo::Claims) => out.push(7),
        (_, Undo::TakesAndClaims) => out.push(8),
        (_, Undo::Reader(name)) => {
            out.push(9);
            put_bytes(out, name);
        }
    }
    put_response(out, response, now);
}

pub(super) fn state(from: &mut Decoder<'_>, resolve: &mut Resolve<'_>) -> Result<RequestState, Damaged> {
    let undo = match from.number()? {
        0 => return Ok(RequestState::Cancelled),
        1 => {
            let text = from.text()?;
            let count = text.strip_prefix(r#"{"count":"#).and_then(|rest| rest.strip_suffix('}')?.parse().ok());
            return Ok(RequestState::Done(count.map_or(Response::Json(text.into()), Response::count), Undo::Nothing));
        }
        2 => return Ok(RequestState::Done(Response::Json(from.text()?.into()), Undo::Listed(given(from)?.into()))),
        form @ (3 | 4) => {
            let mut taken: Vec<_> = given(from)?.taken.into_iter().map(Response::Taken).collect();
            let response = taken.pop_if(|_| form == 3).unwrap_or(Response::Many(taken));
            return Ok(RequestState::Done(response, Undo::TakesAndClaims));
        }
        5 => {
            let written = Written { id: Id(from.number()?), version: 1, graph: None, effect: Effect::Stored };
            return Ok(RequestState::Done(Response::Written(written), Undo::Nothing));
        }
        6 => Undo::Nothing,
        7 => Undo::Claims,
        8 => Undo::TakesAndClaims,
        9 => Undo::Reader(from.text()?.into()),
        10 => return Ok(RequestState::NoMatch),
        11 => {
            let (code, exceeded) = (Code::from_name(from.text()?).ok_or(UNKNOWN)?, Exceeded::from_name(from.text()?));
            return Ok(RequestState::Refused(Error { code, exceeded, message: from.text()?.into() }));
        }
        _ => return Err(UNKNOWN),
    };
    Ok(RequestState::Done(response(from, 0, resolve)?, undo))
}

fn put_response(out: &mut Vec<u8>, response: &Response, now: Now) {
    let mut put_numbers = |numbers: &[u64]| numbers.iter().for_each(|number| put_number(out, *number));
    match response {
        Response::Ok => put_numbers(&[1]),
        Response::Many(parts) => {
            put_numbers(&[2, parts.len() as u64]);
            parts.iter().for_each(|part| put_response(out, part, now));
        }
        Response::Entry(entry) => put_numbers(&[3, entry.id.0]),
        Response::Taken(entry) => put_numbers(&[4, entry.id.0]),
        Response::Claimed(entry, history) => put_numbers(&[5, entry.id.0, *history]),
        Response::Written(written) => {
            put_numbers(&[6, written.id.0, written.version, written.effect as u64]);
            put_bytes(out, written.graph.as_deref().unwrap_or_default());
        }
        Response::Count(count) if count.groups.is_none() => put_numbers(&[7, count.count as u64]),
        _ => {
            put_numbers(&[0]);
            put_bytes(out, response.to_json(now));
        }
    }
    if let Some(entry) = response.entry() {
        put_status(out, entry, true);
    }
}

fn response(from: &mut Decoder<'_>, depth: usize, resolve: &mut Resolve<'_>) -> Result<Response, Damaged> {
    let mut entry = |id: u64, from: &mut Decoder<'_>| {
        let status = from.status(Time(0))?;
        let mut entry =
            resolve(Id(id), status.version).ok_or(Damaged("a remembered request names an entry that is not there"))?;
        let expires_at = Time(0).after(status.ttl);
        *entry.status_mut() = status;
        entry.expire_at(expires_at);
        Ok(entry)
    };
    Ok(match from.number()? {
        0 => Response::Json(from.text()?.into()),
        1 => Response::Ok,
        2 if depth < 2 => {
            Response::Many((0..from.number()?).map(|_| response(from, depth + 1, resolve)).collect::<Result<_, _>>()?)
        }
        3 => Response::Entry(entry(from.number()?, from)?),
        4 => Response::Taken(entry(from.number()?, from)?),
        5 => {
            let (id, history) = (from.number()?, from.number()?);
            Response::Claimed(entry(id, from)?, history)
        }
        6 => {
            let (id, version, effect) = (Id(from.number()?), from.number()?, from.number()?);
            let effect = [Effect::Stored, Effect::Consumed, Effect::Kept, Effect::KeptDead, Effect::KeptDone]
                .get(effect as usize)
                .copied()
                .ok_or(UNKNOWN)?;
            let graph = Some(from.text()?).filter(|iri| !iri.is_empty()).map(Into::into);
            Response::Written(Written { id, version, graph, effect })
        }
        7 => Response::count(from.number()? as usize),
        _ => return Err(UNKNOWN),
    })
}

fn given(from: &mut Decoder<'_>) -> Result<Given, Damaged> {
    let taken =
        (0..from.number()?).map(|_| from.number().and_then(|id| from.entry(Id(id)))).collect::<Result<_, _>>()?;
    let claimed = (0..from.number()?).map(|_| Ok((Id(from.number()?), from.number()?))).collect::<Result<_, _>>()?;
    let reader = from.text()?;
    let positions = (0..from.number()?).map(|_| from.number()).collect::<Result<_, _>>()?;
    Ok(Given { taken, claimed, read: (!reader.is_empty()).then(|| (reader.into(), positions)), txn: None })
}
