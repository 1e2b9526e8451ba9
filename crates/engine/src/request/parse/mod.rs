//! From a textual call to a checked request.

mod search;
mod steps;
mod write;

use std::sync::Arc;

use arcstr::ArcStr;

use self::steps::fits_transaction;
use super::values::Values;
use super::{Action, DEFAULT_LEASE, Request, RequestId};
use crate::access::{Access, Right};
use crate::call::Call;
use crate::error::{Error, invalid};
use crate::identity::Identity;
use crate::limits::Limits;
use crate::operation::Op;
use crate::parameter::Param;
use crate::template::Template;
use crate::time::Span;
use crate::token::{ClaimToken, Id, TxnToken};

const LONGEST_ERROR: usize = 16 << 10;

/// Callers repeat their types, templates and identities, so a parser keeps the last of each.
#[derive(Debug)]
pub struct Parser {
    limits: Limits,
    scoped: bool,
    layered: bool,
    type_name: ArcStr,
    template: Option<(String, Arc<Template>)>,
    identity: Option<(String, Option<Identity>)>,
}

impl Parser {
    pub fn new(limits: Limits) -> Parser {
        Parser { limits, scoped: false, layered: false, type_name: ArcStr::new(), template: None, identity: None }
    }

    /// For a layer that has dealt with `scope`, `where`, `mediation` and `format` itself. They are
    /// let through, and the data of a `write` with a `format` is trusted to be N-Triples.
    pub fn for_layer(limits: Limits) -> Parser {
        Parser { layered: true, ..Parser::for_links(limits) }
    }

    /// Lets `scope` through, and none of the others.
    pub fn for_links(limits: Limits) -> Parser {
        Parser { scoped: true, ..Parser::new(limits) }
    }

    pub fn parse(&mut self, call: &Call<'_>, access: &Arc<Access>) -> Result<Request, Error> {
        let limits = self.limits;
        let values = Values { call, limits: &limits };
        let mut request = Request {
            op: call.op,
            action: Action::Stats,
            access: access.clone(),
            identity: None,
            wait: Span::ZERO,
            txn: None,
            id: None,
        };
        if call.has_options() {
            self.refuse_unserved(values, access)?;
            request.identity = self.identity(values)?;
            request.wait = values.span(Param::Wait)?.unwrap_or_default();
            if !matches!(call.op, Op::Renew | Op::Commit | Op::Abort) {
                request.txn = values.get(Param::Txn).map(TxnToken::parse).transpose()?;
            }
            if call.op != Op::Cancel {
                request.id = values.parsed(Param::RequestId, |id| RequestId::parse(id, access, call.fingerprint()))?;
            }
        }
        request.action = self.action(values, access, request.identity.as_ref())?;
        if request.txn.is_some() {
            request.action.steps().iter().try_for_each(fits_transaction)?;
        }
        Ok(request)
    }

    fn refuse_unserved(&self, values: Values<'_, '_>, access: &Access) -> Result<(), Error> {
        let everywhere = values.choice(Param::Scope)? == Some("all");
        if everywhere {
            access.require(Right::Remote)?;
        }
        let given = [
            (everywhere && !self.scoped, "scope all"),
            (values.choice(Param::Format)?.is_some(), "format"),
            (values.get(Param::Where).is_some(), "where"),
            (values.boolean(Param::Mediation)? == Some(true), "mediation"),
        ];
        match given.into_iter().find(|(given, _)| *given && !self.layered) {
            Some((_, name)) => Err(invalid!("{name} is not available here")),
            None => Ok(()),
        }
    }

    fn identity(&mut self, values: Values<'_, '_>) -> Result<Option<Identity>, Error> {
        let Some(text) = values.get(Param::As) else { return Ok(None) };
        if self.identity.as_ref().is_none_or(|(last, _)| last != text) {
            self.identity = Some((text.into(), values.identity(Param::As)?));
        }
        Ok(self.identity.as_ref().and_then(|(_, identity)| identity.clone()))
    }

    fn action(&mut self, values: Values<'_, '_>, access: &Access, caller: Option<&Identity>) -> Result<Action, Error> {
        let claim = || access.require(Right::Take).and_then(|()| ClaimToken::parse(values.required(Param::Claim)?));
        let txn = || TxnToken::parse(values.required(Param::Txn)?);
        Ok(match values.call.op {
            Op::Write | Op::Read | Op::Take | Op::Claim | Op::Ack | Op::Update | Op::Delete => {
                Action::Step(self.step(values, access, caller)?)
            }
            Op::Atomic => Action::Atomic(self.steps(values, access, caller)?),
            Op::Renew => match (values.get(Param::Claim).filter(|claim| !claim.is_empty()), values.get(Param::Txn)) {
                (Some(_), Some(_)) => return Err(invalid!("renew takes a claim or a txn, not both")),
                (None, Some(token)) => Action::RenewTxn(TxnToken::parse(token)?, values.lease()?),
                (Some(token), None) if token.starts_with('t') => {
                    Action::RenewTxn(TxnToken::parse(token)?, values.lease()?)
                }
                _ => Action::RenewClaim(claim()?, values.lease()?),
            },
            Op::Release => Action::Release { claim: claim()?, delay: values.span(Param::Delay)?.unwrap_or_default() },
            Op::Fail => Action::Fail {
                claim: claim()?,
                // Reporting a failure must always work, so a long message is cut, not refused.
                error: values.get(Param::Error).map(|error| error[..error.floor_char_boundary(LONGEST_ERROR)].into()),
                delay: values.span(Param::Delay)?,
                retry: values.boolean(Param::Retry)?.unwrap_or(true),
            },
            Op::Show => access
                .require(Right::Read)
                .and_then(|()| values.required(Param::Id))
                .map(Id::parse)
                .map(Action::Show)?,
            Op::List | Op::Count | Op::Purge | Op::Retry | Op::Explain => {
                Action::Survey(Box::new(self.survey(values, access)?))
            }
            Op::Follow => Action::Follow(self.follow(values, access)?),
            Op::Begin => Action::Begin {
                lease: values.lease()?.unwrap_or(DEFAULT_LEASE),
                locking: values.choice(Param::Mode)? != Some("optimistic"),
            },
            Op::Commit => Action::Commit(txn()?),
            Op::Abort => Action::Abort(txn()?),
            Op::Cancel => Action::Cancel(RequestId::parse(values.required(Param::RequestId)?, access, 0)?),
            Op::Waiters => access.require(Right::Read).map(|()| Action::Waiters)?,
            Op::Transactions => access.require_whole_space().map(|()| Action::Transactions)?,
            Op::Stats => access.require(Right::Read).map(|()| Action::Stats)?,
            Op::Drop => access.require_whole_space().map(|()| Action::Drop)?,
            Op::Query | Op::Spaces => return Err(invalid!("{} is not available here", values.call.op.name())),
        })
    }
}
