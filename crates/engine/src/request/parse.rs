//! From a textual call to a checked request.

use std::sync::Arc;

use arcstr::ArcStr;

use super::values::Values;
use super::*;
use crate::access::Right;
use crate::call::Call;
use crate::entry::Graph;
use crate::error::{Error, clip, invalid};
use crate::json::{self, Json};
use crate::limits::{Limits, at_most};
use crate::parameter::Param;
use crate::pattern::Pattern;
use crate::template::Narrowing;
use crate::type_name::check_type_name;

const STEPS: [&str; 8] = ["read", "take", "claim", "ack", "write", "update", "delete", "absent"];
const LONGEST_REQUEST_ID: usize = 256;
const LONGEST_ERROR: usize = 16 << 10;

/// Callers repeat their types, templates and identities, so a parser keeps the last of each.
#[derive(Debug)]
pub struct Parser {
    limits: Limits,
    layered: bool,
    type_name: ArcStr,
    template: Option<(String, Arc<Template>)>,
    identity: Option<(String, Option<Identity>)>,
}

impl Parser {
    pub fn new(limits: Limits) -> Parser {
        Parser { limits, layered: false, type_name: ArcStr::new(), template: None, identity: None }
    }

    /// For a layer that has dealt with `scope`, `where`, `mediation` and `format` itself. They are
    /// let through, and the data of a `write` with a `format` is trusted to be N-Triples.
    pub fn for_layer(limits: Limits) -> Parser {
        Parser { layered: true, ..Parser::new(limits) }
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
                request.id = values.parsed(Param::RequestId, |id| request_id(id, access, call.fingerprint()))?;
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
            (everywhere, "scope all"),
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
            Op::Cancel => Action::Cancel(request_id(values.required(Param::RequestId)?, access, 0)?),
            Op::Waiters => access.require(Right::Read).map(|()| Action::Waiters)?,
            Op::Stats => access.require(Right::Read).map(|()| Action::Stats)?,
            Op::Drop => access.require_whole_space().map(|()| Action::Drop)?,
            Op::Query | Op::Spaces => return Err(invalid!("{} is not available here", values.call.op.name())),
        })
    }

    fn step(&mut self, values: Values<'_, '_>, access: &Access, caller: Option<&Identity>) -> Result<Step, Error> {
        let op = values.call.op;
        access.require(match op {
            Op::Read => Right::Read,
            Op::Write | Op::Update => Right::Write,
            _ => Right::Take,
        })?;
        let id = || values.required(Param::Id).map(Id::parse);
        let if_version = || values.integer(Param::IfVersion, 0..=u64::MAX);
        Ok(match op {
            Op::Write => Step::Write(self.write(values, access, caller)?),
            Op::Ack => Step::Ack(ClaimToken::parse(values.required(Param::Claim)?)?),
            Op::Delete => Step::Delete { id: id()?, if_version: if_version()? },
            Op::Update => Step::Update(Box::new(Update {
                id: id()?,
                patch: if values.get(Param::Patch).is_some() { values.data(Param::Patch)?.into() } else { "{}".into() },
                if_version: if_version()?,
                claim: values.get(Param::Claim).map(ClaimToken::parse).transpose()?,
                ttl: values.span(Param::Ttl)?,
                delay: values.span(Param::Delay)?,
                priority: values.integer(Param::Priority, i64::MIN..=i64::MAX)?,
            })),
            _ => Step::Fetch(self.fetch(values, access, caller)?),
        })
    }

    fn steps(
        &mut self,
        values: Values<'_, '_>,
        access: &Access,
        caller: Option<&Identity>,
    ) -> Result<Vec<Step>, Error> {
        let steps = json::check(values.required(Param::Steps)?, json::DEEPEST)
            .map_err(|fault| Error::from(fault).within("steps"))?;
        let count = Json::new(&steps).elements().count();
        if count == 0 {
            return Err(invalid!(
                r#"steps must be an array of one or more steps, such as [{{"op":"take","type":"job"}}]"#
            ));
        }
        at_most("the number of steps", count, self.limits.batch, "--max-batch")?;
        let step = |(position, step)| {
            self.listed_step(step, access, caller).map_err(|error| error.within(format_args!("step {position}")))
        };
        (1..).zip(Json::new(&steps).elements()).map(step).collect()
    }

    fn listed_step(&mut self, step: Json<'_>, access: &Access, caller: Option<&Identity>) -> Result<Step, Error> {
        let name = step.field("op").and_then(Json::string).unwrap_or_default().to_ascii_lowercase();
        if !STEPS.contains(&name.as_str()) {
            return Err(invalid!("a step is an object whose \"op\" is one of {}", STEPS.join(", ")));
        }
        // `absent` takes a template and nothing more, as `explain` does.
        let op = Op::from_name(name.as_bytes()).unwrap_or(Op::Explain);
        let call =
            Call::from_members(op, "", step.members().filter(|(key, _)| key.string().is_none_or(|key| key != "op")))
                .map_err(|error| Error {
                    message: error.message.replacen("explain", &name, usize::from(op == Op::Explain)),
                    ..error
                })?;
        let barred = [Param::Wait, Param::Txn, Param::RequestId, Param::Reader, Param::Scope, Param::Where];
        if let Some(param) = barred.into_iter().find(|param| call.get(*param).is_some()) {
            return Err(invalid!("{} is not allowed in a step of atomic", param.name()));
        }
        let limits = self.limits;
        let values = Values { call: &call, limits: &limits };
        self.refuse_unserved(values, access)?;
        if op == Op::Explain {
            access.require(Right::Read).or_else(|refusal| access.require(Right::Take).map_err(|_| refusal))?;
            return self.template(values, access).map(Step::Absent);
        }
        let own = self.identity(values)?;
        self.step(values, access, own.as_ref().or(caller))
    }

    /// One element of a rule's `write`.
    pub(crate) fn rule_output(&mut self, call: &Call<'_>, writer: Option<&Identity>) -> Result<Write, Error> {
        let barred = [Param::Txn, Param::RequestId, Param::Imported, Param::Format, Param::Graph];
        if let Some(param) = barred.into_iter().find(|param| call.get(*param).is_some()) {
            return Err(invalid!("{} is not allowed in a rule", param.name()));
        }
        let limits = self.limits;
        let values = Values { call, limits: &limits };
        let own = self.identity(values)?;
        self.write(values, Access::full(), own.as_ref().or(writer))
    }

    fn write(&mut self, values: Values<'_, '_>, access: &Access, writer: Option<&Identity>) -> Result<Write, Error> {
        let name = values.required(Param::Type)?;
        if name != self.type_name.as_str() || name.is_empty() {
            check_type_name(name)?;
            self.type_name = name.into();
        }
        access.require_type(name)?;
        let type_name = self.type_name.clone();
        let describes_entry = |(param, _)| !matches!(param, Param::Type | Param::Data | Param::RequestId | Param::Txn);
        if writer.is_none() && !values.call.values().any(describes_entry) {
            return Ok(Write { type_name, data: values.data(Param::Data)?.as_ref().into(), options: None });
        }
        let graph = graph(values, access)?;
        let data = if graph.is_some() { arcstr::literal!("{}") } else { values.data(Param::Data)?.as_ref().into() };
        let options = WriteOptions {
            ttl: values.span(Param::Ttl)?,
            delay: values.span(Param::Delay)?.unwrap_or_default(),
            priority: values.integer(Param::Priority, i64::MIN..=i64::MAX)?.unwrap_or(0),
            on_conflict: match values.choice(Param::OnConflict)? {
                Some("keep") => OnConflict::Keep,
                Some("error") => OnConflict::Error,
                _ => OnConflict::Replace,
            },
            labels: Labels {
                key: values.name(Param::Key)?,
                lane: values.name(Param::Lane)?,
                max_attempts: values.integer(Param::MaxAttempts, 0..=u32::MAX)?,
                from: writer.cloned(),
                to: values.identity(Param::To)?,
                origin: None,
                graph,
            },
            imported: values.parsed(Param::Imported, |rest| {
                access.require(Right::Admin)?;
                Ok(json::check(rest, json::DEEPEST)?.as_ref().into())
            })?,
        };
        Ok(Write { type_name, data, options: Some(Box::new(options)) })
    }

    fn fetch(&mut self, values: Values<'_, '_>, access: &Access, caller: Option<&Identity>) -> Result<Fetch, Error> {
        let verb = match values.call.op {
            Op::Read => Verb::Read,
            Op::Take => Verb::Take,
            _ => Verb::Claim(values.lease()?.unwrap_or(DEFAULT_LEASE)),
        };
        let template = self.template(values, access)?;
        let mut fetch =
            Fetch { verb, template, caller: caller.cloned(), order: Order::Oldest, limit: None, min: 1, reader: None };
        if values.call.has_options() {
            let min = values.amount(Param::Min)?;
            (fetch.limit, fetch.min) = (values.amount(Param::Limit)?.or(min), min.unwrap_or(1));
            fetch.order = values.parsed(Param::Order, order)?.unwrap_or(Order::Oldest);
            fetch.reader = values.name(Param::Reader)?;
        }
        if let Some(limit) = fetch.limit.filter(|limit| fetch.min > *limit) {
            return Err(invalid!("min is {} but limit is {limit}; raise the limit", fetch.min));
        }
        if fetch.reader.is_some() && fetch.order != Order::Oldest {
            return Err(invalid!("a reader gets entries first in, first out; leave out order"));
        }
        Ok(fetch)
    }

    fn template(&mut self, values: Values<'_, '_>, access: &Access) -> Result<Arc<Template>, Error> {
        let (types, pattern) = (values.required(Param::Type)?, values.get(Param::Pattern).unwrap_or("{}"));
        let narrowing = if values.call.has_options() { narrowing(values)? } else { None };
        let same_narrowing =
            |last: &Narrowing| narrowing.as_ref().map_or(last.is_empty(), |narrowing| narrowing == last);
        let template = match &mut self.template {
            Some((text, last)) if text == pattern && last.type_text() == types && same_narrowing(&last.narrowing) => {
                last.clone()
            }
            last => {
                let template = Arc::new(Template::parse(types, pattern, narrowing.unwrap_or_default(), values.limits)?);
                let mut text = last.take().map(|(text, _)| text).unwrap_or_default();
                pattern.clone_into(&mut text);
                last.insert((text, template)).1.clone()
            }
        };
        template.types.require_some(access)?;
        Ok(template)
    }

    fn survey(&mut self, values: Values<'_, '_>, access: &Access) -> Result<Survey, Error> {
        let op = values.call.op;
        access.require(if op.changes() { Right::Take } else { Right::Read })?;
        let mut state = values.state()?;
        let task = match op {
            Op::List => {
                Task::List { limit: values.amount(Param::Limit)?.unwrap_or(100), page: Vec::new(), newest: Id(0) }
            }
            Op::Count => Task::Count(values.parsed(Param::By, grouping)?.map(|by| (by, Groups::default()))),
            Op::Purge if values.boolean(Param::DryRun)? == Some(true) => Task::Count(None),
            Op::Purge => Task::Purge,
            Op::Retry if matches!(state.get_or_insert(State::Dead), State::Ready | State::Moving) => {
                return Err(invalid!("state: retry works on dead, claimed or delayed entries"));
            }
            Op::Retry => Task::Retry,
            _ => Task::Explain(Default::default()),
        };
        let after = values.parsed(Param::After, |text| match Id::parse(text) {
            Id(0) => Err(invalid!("{:?} is not a page; pass the \"next\" of the last reply", clip(text))),
            id => Ok(id),
        })?;
        Ok(Survey {
            task,
            template: self.template(values, access)?,
            state,
            after: after.unwrap_or_default(),
            last: None,
            count: 0,
        })
    }

    fn follow(&mut self, values: Values<'_, '_>, access: &Access) -> Result<Follow, Error> {
        access.require(Right::Read)?;
        let from = values.parsed(Param::After, |text| {
            if text == "start" { Ok(Origin::Start) } else { Cursor::parse(text).map(Origin::At) }
        })?;
        Ok(Follow {
            template: self.template(values, access)?,
            from: from.unwrap_or(Origin::Now),
            current: values.boolean(Param::Current)?.unwrap_or(false),
            cursors: values.boolean(Param::Cursors)?.unwrap_or(false),
            limit: values.amount(Param::Limit)?.unwrap_or(1000.min(self.limits.batch)),
        })
    }
}

fn narrowing(values: Values<'_, '_>) -> Result<Option<Narrowing>, Error> {
    let narrowing = Narrowing {
        id: values.get(Param::Id).map(Id::parse),
        key: values.name(Param::Key)?,
        from: values.parsed(Param::From, |from| Pattern::parse(from, values.limits))?,
        graph: values.get(Param::Graph).map(ArcStr::from),
        among: None,
        movable_except: None,
    };
    Ok((!narrowing.is_empty()).then_some(narrowing))
}

fn graph(values: Values<'_, '_>, access: &Access) -> Result<Option<Arc<Graph>>, Error> {
    match (values.get(Param::Format), values.get(Param::Graph)) {
        (None, None) => Ok(None),
        (Some(_), Some(iri)) => {
            access.require_graph(iri)?;
            let rdf = values.required(Param::Data)?;
            at_most("the graph's size in bytes", rdf.len(), values.limits.request, "--max-request")?;
            Ok(Some(Arc::new(Graph { iri: iri.into(), rdf: rdf.into() })))
        }
        _ => Err(invalid!("graph names RDF, so it goes with format, such as format turtle")),
    }
}

fn fits_transaction(step: &Step) -> Result<(), Error> {
    match step {
        Step::Fetch(Fetch { verb: Verb::Claim(_), .. }) => Err(invalid!("claim cannot join a transaction; use take")),
        Step::Fetch(Fetch { reader: Some(_), .. }) => Err(invalid!("a reader cannot join a transaction")),
        _ => Ok(()),
    }
}

fn order(text: &str) -> Result<Order, Error> {
    let field = text.strip_prefix('-').unwrap_or(text);
    match text {
        "oldest" => Ok(Order::Oldest),
        "newest" => Ok(Order::Newest),
        "random" => Ok(Order::Random),
        _ => data_field(field)
            .map(|path| Order::Field { path, descending: field != text })
            .ok_or_else(|| invalid!("{:?} is not oldest, newest, random, data.FIELD or -data.FIELD", clip(text))),
    }
}

fn grouping(text: &str) -> Result<Grouping, Error> {
    match text {
        "type" => Ok(Grouping::Type),
        "state" => Ok(Grouping::State),
        _ => data_field(text)
            .map(Grouping::Field)
            .ok_or_else(|| invalid!("{:?} is not type, state or data.FIELD", clip(text))),
    }
}

fn data_field(text: &str) -> Option<Path> {
    Path::parse("data", text).filter(|_| text != "data" && text.len() <= 4096)
}

fn request_id(text: &str, access: &Access, fingerprint: u64) -> Result<RequestId, Error> {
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
    let name = ArcStr::init_with(parts.iter().map(|part| part.len()).sum(), fill).expect("text joined to text is text");
    Ok(RequestId { name, counter: slot.map(|(_, counter)| counter), fingerprint })
}
