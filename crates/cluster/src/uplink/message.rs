//! The frames of a stream that carries clients' calls. Each call has a number, so replies come in any order.

use std::sync::Arc;

use bytes::Bytes;
use tupled_hub::TextReply;
use tupled_model::access::Access;
use tupled_model::call::Call;
use tupled_model::codec::{Decoder, put_bytes};
use tupled_model::error::{Code, Error, Exceeded};
use tupled_model::log_record::Damaged;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use crate::wire::{UNKNOWN, Wire, wire_enum};

pub(crate) enum Up {
    Idle,
    /// The caller's permissions, as JSON, for the calls that follow.
    Access(String),
    Run(u64, Bytes),
    Abandon(u64),
    RunTogether(u64, Bytes),
    RunInOrder(u64, Bytes),
}

pub(crate) enum Down {
    Idle,
    Reply(u64, Attempt),
}

wire_enum!(Up: 0 => Idle, 1 => Access(access), 2 => Run(number, call), 3 => Abandon(number), 4 => RunTogether(number, calls),
    5 => RunInOrder(number, batch));
wire_enum!(Down: 0 => Idle, 1 => Reply(number, attempt));
wire_enum!(Exceeded: 0 => Size, 1 => Count, 2 => Storage);

pub(crate) fn encode_access(access: &Access) -> String {
    serde_json::to_string(access).expect("permissions are only strings and lists")
}

pub(crate) fn decode_access(json: &str) -> std::io::Result<Arc<Access>> {
    Ok(Arc::new(serde_json::from_str(json)?))
}

/// By name, and not as RESP words, which would fill in arguments that the client left out.
pub(crate) fn encode_call(call: &Call<'_>) -> Vec<u8> {
    let mut out = Vec::with_capacity(128);
    let values = call.values().flat_map(|(param, value)| [param.name(), value]);
    [call.op.name(), &call.space].into_iter().chain(values).for_each(|text| put_bytes(&mut out, text));
    call.body()
        .into_iter()
        .flat_map(|body| [Param::Body.name().as_bytes(), body])
        .for_each(|it| put_bytes(&mut out, it));
    out
}

pub(crate) fn decode_call(bytes: &[u8]) -> Result<Call<'_>, Damaged> {
    let mut from = Decoder(bytes);
    let op = Op::from_name(from.bytes()?).ok_or(UNKNOWN)?;
    let mut call = Call::new(op, from.text()?);
    while !from.0.is_empty() {
        let (name, mut known) = (from.text()?, op.describe().arguments.iter().copied().chain(op.describe().options()));
        match known.find(|param| param.name() == name).ok_or(UNKNOWN)? {
            Param::Body => call.set_body(from.bytes()?),
            param => call.set(param, from.text()?),
        }
    }
    Ok(call)
}

impl Wire for Attempt {
    fn put(&self, out: &mut Vec<u8>) {
        match self {
            Attempt::Declined => out.push(0),
            Attempt::InDoubt => out.push(1),
            Attempt::Answered(Ok(None)) => out.push(2),
            Attempt::Answered(Ok(Some(json))) => {
                out.push(3);
                put_bytes(out, json);
            }
            Attempt::Answered(Err(error)) => {
                out.push(4);
                put_bytes(out, error.code.name());
                error.exceeded.put(out);
                error.message.put(out);
            }
        }
    }

    fn take(from: &mut Decoder<'_>) -> Result<Attempt, Damaged> {
        Ok(match from.number()? {
            0 => Attempt::Declined,
            1 => Attempt::InDoubt,
            2 => Attempt::Answered(Ok(None)),
            3 => Attempt::Answered(Ok(Some(from.bytes()?.into()))),
            4 => {
                let code = Code::from_name(from.text()?).ok_or(UNKNOWN)?;
                Attempt::Answered(Err(Error { code, exceeded: Wire::take(from)?, message: Wire::take(from)? }))
            }
            _ => return Err(UNKNOWN),
        })
    }
}

/// What came of giving a call to a leader.
pub(crate) enum Attempt {
    Answered(TextReply),
    /// It had no effect.
    Declined,
    InDoubt,
}
