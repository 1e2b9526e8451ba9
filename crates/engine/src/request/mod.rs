//! A request whose every value has been checked, ready for a space to run.

mod id;
mod parse;
mod values;

use std::sync::Arc;

use arcstr::ArcStr;

pub(crate) use self::id::RequestId;
pub use self::parse::Parser;
pub use self::values::checked_name;
use crate::access::Access;
use crate::entry::{Labels, State};
use crate::identity::Identity;
use crate::operation::Op;
use crate::path::Path;
use crate::store::Order;
use crate::template::Template;
use crate::time::Span;
use crate::token::{ClaimToken, Cursor, Id, TxnToken};

pub(crate) const DEFAULT_LEASE: Span = Span::seconds(30);

#[derive(Clone, Debug)]
pub struct Request {
    pub(crate) op: Op,
    pub(crate) action: Action,
    pub(crate) access: Arc<Access>,
    pub(crate) identity: Option<Identity>,
    pub(crate) wait: Span,
    pub(crate) txn: Option<TxnToken>,
    pub(crate) id: Option<RequestId>,
}

#[derive(Clone, Debug)]
pub(crate) enum Action {
    Step(Step),
    Atomic(Vec<Step>),
    RenewClaim(ClaimToken, Option<Span>),
    RenewTxn(TxnToken, Option<Span>),
    Release { claim: ClaimToken, delay: Span },
    Fail { claim: ClaimToken, error: Option<ArcStr>, delay: Option<Span>, retry: bool },
    Show(Id),
    Survey(Box<Survey>),
    Follow(Follow),
    Begin { lease: Span, locking: bool },
    Commit(TxnToken),
    Abort(TxnToken),
    Cancel(RequestId),
    Waiters,
    Transactions,
    Stats,
    Drop,
}

/// What may stand alone, in `atomic` or in a transaction.
#[derive(Clone, Debug)]
pub(crate) enum Step {
    Write(Write),
    Fetch(Fetch),
    Ack(ClaimToken),
    Update(Box<Update>),
    Delete { id: Id, if_version: Option<u64> },
    Absent(Arc<Template>),
}

#[derive(Clone, Debug)]
pub(crate) struct Write {
    pub type_name: ArcStr,
    pub data: ArcStr,
    pub options: Option<Box<WriteOptions>>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct WriteOptions {
    pub ttl: Option<Span>,
    pub delay: Span,
    pub priority: i64,
    pub on_conflict: OnConflict,
    pub labels: Labels,
    /// A compact JSON object. Its timestamps can only be read against the space's clock.
    pub imported: Option<ArcStr>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum OnConflict {
    #[default]
    Replace,
    Keep,
    Error,
}

/// A `read`, `take` or `claim`.
#[derive(Clone, Debug)]
pub(crate) struct Fetch {
    pub verb: Verb,
    pub template: Arc<Template>,
    pub caller: Option<Identity>,
    pub order: Order,
    /// With a limit, the result is an array.
    pub limit: Option<usize>,
    pub min: usize,
    pub reader: Option<ArcStr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verb {
    Read,
    Take,
    Claim { lease: Span, counted: bool },
}

#[derive(Clone, Debug)]
pub(crate) struct Update {
    pub id: Id,
    pub patch: String,
    pub if_version: Option<u64>,
    pub claim: Option<ClaimToken>,
    pub ttl: Option<Span>,
    pub delay: Option<Span>,
    pub priority: Option<i64>,
}

/// An operation on every match. It may take many slices, so it carries its own progress.
#[derive(Clone, Debug)]
pub(crate) struct Survey {
    pub task: Task,
    pub template: Arc<Template>,
    pub state: Option<State>,
    pub after: Id,
    /// The newest id when it began.
    pub last: Option<Id>,
    pub count: usize,
}

#[derive(Clone, Debug)]
pub(crate) enum Task {
    List { limit: usize, page: Vec<u8>, newest: Id },
    Count(Option<(Grouping, Groups)>),
    Purge,
    Retry,
    Explain(crate::space::Findings),
}

#[derive(Clone, Debug)]
pub(crate) enum Grouping {
    Type,
    State,
    Field(Path),
}

/// By the digest of the value: its JSON, if there is one, and how many entries have it.
pub(crate) type Groups = foldhash::HashMap<Option<u64>, (Option<Box<str>>, usize)>;

#[derive(Clone, Debug)]
pub(crate) struct Follow {
    pub template: Arc<Template>,
    pub from: Origin,
    pub current: bool,
    pub cursors: bool,
    pub limit: usize,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Origin {
    Now,
    Start,
    At(Cursor),
}

impl Step {
    pub fn template(&self) -> Option<&Arc<Template>> {
        match self {
            Step::Fetch(Fetch { template, .. }) | Step::Absent(template) => Some(template),
            _ => None,
        }
    }

    pub fn named_entry(&self) -> Option<Id> {
        match self {
            Step::Ack(ClaimToken { id, .. }) | Step::Delete { id, .. } => Some(*id),
            Step::Update(update) => Some(update.id),
            _ => None,
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Step::Write(_) => "write",
            Step::Fetch(Fetch { verb: Verb::Read, .. }) => "read",
            Step::Fetch(Fetch { verb: Verb::Take, .. }) => "take",
            Step::Fetch(Fetch { verb: Verb::Claim { .. }, .. }) => "claim",
            Step::Ack(_) => "ack",
            Step::Update(_) => "update",
            Step::Delete { .. } => "delete",
            Step::Absent(_) => "absent",
        }
    }
}

impl Action {
    pub fn steps(&self) -> &[Step] {
        match self {
            Action::Step(step) => std::slice::from_ref(step),
            Action::Atomic(steps) => steps,
            _ => &[],
        }
    }

    /// How many times more it costs to test an entry against its patterns than against a short one.
    #[inline]
    pub fn effort(&self) -> usize {
        let template = match self {
            Action::Survey(survey) => Some(&survey.template),
            Action::Follow(follow) => Some(&follow.template),
            action => {
                action.steps().iter().filter_map(Step::template).max_by_key(|template| template.pattern.text().len())
            }
        };
        template.map_or(1, |template| 1 + (template.pattern.text().len() / 512).min(127))
    }

    pub fn fetch(&self) -> Option<&Fetch> {
        if let Action::Step(Step::Fetch(fetch)) = self { Some(fetch) } else { None }
    }
}

impl Request {
    /// Whether its result must be remembered for a repeat to have no second effect.
    pub(crate) fn has_effect(&self) -> bool {
        self.op.changes() || self.action.fetch().is_some_and(|fetch| fetch.reader.is_some())
    }

    /// Whether it could change an entry other than a reader's position.
    pub(crate) fn alters_entries(&self) -> bool {
        let alters = |step: &Step| !matches!(step, Step::Absent(_) | Step::Fetch(Fetch { verb: Verb::Read, .. }));
        match &self.action {
            Action::Survey(survey) => matches!(survey.task, Task::Purge | Task::Retry),
            Action::Drop => true,
            action => action.steps().iter().any(alters),
        }
    }
}
