//! The options that all operations share, and which part parses the rest.

use std::sync::Arc;

use arcstr::ArcStr;

use super::values::{Recent, Values};
use super::{jobs, searches, steps, write};
use crate::access::{Access, Right};
use crate::call::Call;
use crate::error::{Code, Error, invalid};
use crate::identity::Identity;
use crate::limits::Limits;
use crate::operation::Op;
use crate::parameter::Param;
use crate::pattern::expression::Compiling;
use crate::request::{Action, DEFAULT_LEASE, Request, RequestId, Write};
use crate::token::{ClaimToken, TxnToken};

const LONGEST_REQUEST_ID: usize = 256;

#[derive(Debug)]
pub struct Parser {
    limits: Limits,
    recent: Recent,
}

impl Parser {
    pub fn new(limits: Limits) -> Parser {
        Parser { limits, recent: Recent::default() }
    }

    pub fn parse(&mut self, call: &Call<'_>, access: &Arc<Access>) -> Result<Request, Error> {
        self.request(call, access, Compiling::Allowed).map(|request| *request)
    }

    /// `None` if it has a regular expression that has yet to be compiled, which can take a second.
    #[inline]
    pub fn parse_quickly(&mut self, call: &Call<'_>, access: &Arc<Access>) -> Result<Option<Box<Request>>, Error> {
        match self.request(call, access, Compiling::Refused) {
            Err(error) if error.code == Code::TryAgain => Ok(None),
            parsed => parsed.map(Some),
        }
    }

    /// A write that the space makes by itself, as a rule does.
    pub fn configured_write(&mut self, call: &Call<'_>, writer: Option<&Identity>) -> Result<Write, Error> {
        let barred = [Param::Txn, Param::RequestId, Param::Imported, Param::Scope, Param::Format, Param::Graph];
        if let Some(param) = barred.into_iter().find(|param| call.get(*param).is_some()) {
            return Err(invalid!("{} is not allowed in a rule, a schedule or an action", param.name()));
        }
        let values =
            Values { call, limits: &self.limits, access: Access::full(), compiling: Compiling::Allowed, steps: None };
        let own = values.caller(&mut self.recent)?;
        write::write(values, &mut self.recent, own.as_ref().or(writer))
    }

    /// In a box, since it is large and is passed on many times.
    #[inline]
    fn request(&mut self, call: &Call<'_>, access: &Arc<Access>, compiling: Compiling) -> Result<Box<Request>, Error> {
        let values = Values { call, limits: &self.limits, access, compiling, steps: None };
        let mut request = Box::new(Request::new(call.op, Action::Stats, access.clone()));
        if call.has_options() {
            request.scope = values.scope()?;
            request.condition = values.get(Param::Where).map(ArcStr::from);
            if call.op != Op::Write {
                request.rendering = values.rendering()?;
            }
            request.identity = values.caller(&mut self.recent)?;
            request.wait = values.span(Param::Wait)?.unwrap_or_default();
            if !matches!(call.op, Op::Renew | Op::Commit | Op::Abort) {
                request.txn = values.get(Param::Txn).map(TxnToken::parse).transpose()?;
            }
            if call.op != Op::Cancel {
                request.id = values.parsed(Param::RequestId, |id| RequestId::parse(id, access, call.fingerprint()))?;
            }
        }
        request.action = action(values, &mut self.recent, request.identity.as_ref())?;
        if request.txn.is_some() {
            request.action.steps().iter().try_for_each(steps::fits_transaction)?;
        }
        Ok(request)
    }
}

#[inline]
fn action(values: Values<'_, '_>, recent: &mut Recent, caller: Option<&Identity>) -> Result<Action, Error> {
    let access = values.access;
    let claim = || access.require(Right::Take).and_then(|()| ClaimToken::parse(values.required(Param::Claim)?));
    let txn = || TxnToken::parse(values.required(Param::Txn)?);
    let reading = |action| access.require(Right::Read).map(|()| action);
    Ok(match values.call.op {
        Op::Write | Op::Read | Op::Take | Op::Claim | Op::Ack | Op::Release | Op::Fail | Op::Update | Op::Delete => {
            Action::Step(steps::step(values, recent, caller)?)
        }
        Op::Atomic => Action::Atomic(steps::steps(values, recent, caller)?),
        Op::Renew => match (values.get(Param::Claim).filter(|claim| !claim.is_empty()), values.get(Param::Txn)) {
            (Some(_), Some(_)) => return Err(invalid!("renew takes a claim or a txn, not both")),
            (None, Some(token)) | (Some(token), None) if token.starts_with('t') => match values.get(Param::Progress) {
                Some(_) => return Err(invalid!("progress belongs to a claim, not to a transaction")),
                None => Action::RenewTxn(TxnToken::parse(token)?, values.lease()?),
            },
            (None, Some(token)) => Action::RenewTxn(TxnToken::parse(token)?, None),
            _ => Action::RenewClaim {
                claim: claim()?,
                lease: values.lease()?,
                progress: jobs::value(values, Param::Progress)?,
            },
        },
        Op::Show => reading(Action::Show(values.id()?))?,
        Op::Outcome => reading(Action::Outcome(values.id()?))?,
        Op::List | Op::Count | Op::Purge | Op::Retry | Op::Explain => {
            Action::Scan(searches::scan(values, recent)?.into())
        }
        Op::Follow => Action::Follow(searches::follow(values, recent)?.into()),
        Op::Begin => Action::Begin {
            lease: values.lease()?.unwrap_or(DEFAULT_LEASE),
            locking: values.choice(Param::Mode)? != Some("optimistic"),
        },
        Op::Commit => Action::Commit(txn()?),
        Op::Abort => Action::Abort(txn()?),
        Op::Cancel => Action::Cancel(RequestId::parse(values.required(Param::RequestId)?, access, 0)?),
        Op::Query => reading(Action::Query(values.required(Param::Sparql)?.into()))?,
        Op::Waiters => reading(Action::Waiters)?,
        Op::Stats => reading(Action::Stats)?,
        Op::Spaces => reading(Action::Spaces)?,
        Op::Transactions => access.require_whole_space().map(|()| Action::Transactions)?,
        Op::Drop => access.require_whole_space().map(|()| Action::Drop)?,
    })
}

impl RequestId {
    pub fn parse(text: &str, access: &Access, fingerprint: u64) -> Result<RequestId, Error> {
        if !(1..=LONGEST_REQUEST_ID).contains(&text.len()) {
            return Err(invalid!("a request id is 1 to {LONGEST_REQUEST_ID} bytes long"));
        }
        let slot = text
            .rsplit_once('.')
            .filter(|_| text.starts_with('~'))
            .and_then(|(slot, counter)| Some((slot, counter.parse().ok()?)));
        // Token names hold no control characters, so these keep tokens, plain ids and slots apart.
        let (separator, id) = slot.map_or(("\0", text), |(slot, _)| ("\x01", slot));
        let parts = [&access.name, separator, id];
        let fill = |name: &mut [u8]| {
            _ = parts.iter().fold(0, |at, part| {
                name[at..at + part.len()].copy_from_slice(part.as_bytes());
                at + part.len()
            })
        };
        let name =
            ArcStr::init_with(parts.iter().map(|part| part.len()).sum(), fill).expect("text joined to text is text");
        Ok(RequestId { name, counter: slot.map(|(_, counter)| counter), fingerprint })
    }
}
