//! A request whose every value has been checked and whose permissions allow it, ready to run.

use std::sync::Arc;

use arcstr::ArcStr;

use crate::access::Access;
use crate::entry::Entry;
use crate::error::{Error, invalid};
use crate::identity::Identity;
use crate::operation::Op;
use crate::path::Path;
pub use crate::scope::Scope;
use crate::state::States;
use crate::template::{Narrowing, Template};
use crate::time::{Moment, Now, Span};
use crate::token::{ClaimToken, Cursor, Id, TxnToken};

pub const DEFAULT_LEASE: Span = Span::seconds(30);
/// How the cursor of a `follow` with a scope begins. Only links can read the rest.
pub const MERGED_CURSOR: char = 'm';

#[derive(Clone, Debug)]
pub struct Request {
    pub op: Op,
    pub action: Action,
    pub access: Arc<Access>,
    pub identity: Option<Identity>,
    pub wait: Span,
    pub txn: Option<TxnToken>,
    pub id: Option<RequestId>,
    pub scope: Scope,
    /// `where`, which the RDF layer serves.
    pub condition: Option<ArcStr>,
    pub rendering: Rendering,
}

/// A request id, as the space remembers it.
#[derive(Clone, Debug)]
pub struct RequestId {
    /// The token's name, then the id or its slot.
    pub name: ArcStr,
    /// For an id of the form `~SLOT.N`.
    pub counter: Option<u64>,
    pub fingerprint: u64,
}

/// How the graphs in a response are to be shown, which the RDF layer sees to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rendering {
    pub format: Option<Format>,
    pub mediation: Option<bool>,
}

/// A syntax of RDF.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Turtle,
    NTriples,
    RdfXml,
    JsonLd,
}

#[derive(Clone, Debug)]
pub enum Action {
    Step(Step),
    Atomic(Vec<Step>),
    RenewClaim { claim: ClaimToken, lease: Option<Span>, progress: Option<ArcStr> },
    RenewTxn(TxnToken, Option<Span>),
    Show(Id),
    Outcome(Id),
    Scan(Box<Scan>),
    Follow(Box<Follow>),
    Begin { lease: Span, locking: bool },
    Commit(TxnToken),
    Abort(TxnToken),
    Cancel(RequestId),
    Query(ArcStr),
    Waiters,
    Transactions,
    Stats,
    Drop,
    Spaces,
}

/// What may stand alone, in `atomic` or in a transaction.
#[derive(Clone, Debug)]
pub enum Step {
    Write(Write),
    Fetch(Fetch),
    Ack { claim: ClaimToken, result: Option<ArcStr> },
    Release(Box<Release>),
    Fail(Box<Fail>),
    Update(Box<Update>),
    Delete { id: Id, if_version: Option<u64> },
    Absent(Arc<Template>),
}

#[derive(Clone, Debug)]
pub struct Write {
    /// It has yet to be given an id and a time.
    pub entry: Entry,
    pub on_conflict: OnConflict,
    /// Whether these were given, and so win over the defaults.
    pub has_ttl: bool,
    pub has_priority: bool,
    pub timing: Option<Box<Timing>>,
    /// A compact JSON object. Its timestamps can only be read against the space's clock.
    pub imported: Option<ArcStr>,
    /// The RDF layer takes this, and gives the entry its graph.
    pub document: Option<Box<Document>>,
    /// Given by links to an entry that is for another space. It is stored as `moving`, with this as its attachment.
    pub departure: Option<ArcStr>,
}

/// What decides when an entry is ready and when it ends, as far as only the space can work it out.
#[derive(Clone, Debug)]
pub struct Timing {
    pub delay: Option<Moment>,
    pub ttl: Option<Moment>,
    pub needs: Vec<Needed>,
}

impl Timing {
    /// The delay and the ttl.
    pub fn spans(&self, now: Now) -> Result<(Span, Option<Span>), Error> {
        let (delay, ttl) = (self.delay.map_or(Span::ZERO, |delay| delay.from(now)), self.ttl.map(|ttl| ttl.from(now)));
        match ttl.filter(|ttl| delay != Span::ZERO && *ttl <= delay && *ttl != Span::FOREVER) {
            Some(ttl) => Err(invalid!(
                "the ttl of {ttl} runs from the write, so it would end before the delay of {delay} does; give a longer ttl"
            )),
            None => Ok((delay, ttl)),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Needed {
    Entry(Id),
    /// What the step at this position stored or kept.
    Step(usize),
}

#[derive(Clone, Debug)]
pub struct Document {
    pub format: Format,
    pub iri: Option<ArcStr>,
    pub text: ArcStr,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnConflict {
    #[default]
    Replace,
    Keep,
    Once,
    Error,
}

/// A `read`, `take` or `claim`.
#[derive(Clone, Debug)]
pub struct Fetch {
    pub verb: Verb,
    pub template: Arc<Template>,
    pub caller: Option<Identity>,
    pub order: Order,
    /// With a limit, the result is an array.
    pub limit: Option<usize>,
    pub min: usize,
    pub reader: Option<ArcStr>,
    /// The reader is forgotten once it has gone unused for this long, or for up to twice as long.
    pub reader_ttl: Option<Span>,
    /// A take that has it leaves a record with the caller as its holder, this long if the entry has no `record_ttl`.
    pub record_ttl: Option<Span>,
    pub rendering: Rendering,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Read,
    Take,
    Claim { lease: Span, counted: bool },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Order {
    /// By priority, then place.
    Oldest,
    Newest,
    Random,
    Field {
        path: Path,
        descending: bool,
    },
}

#[derive(Clone, Debug)]
pub struct Release {
    pub claim: ClaimToken,
    pub delay: Span,
    pub needs: Option<Vec<Needed>>,
}

#[derive(Clone, Debug)]
pub struct Fail {
    pub claim: ClaimToken,
    pub error: Option<ArcStr>,
    pub delay: Option<Span>,
    pub retry: bool,
}

#[derive(Clone, Debug)]
pub struct Update {
    pub id: Id,
    pub patch: String,
    pub if_version: Option<u64>,
    pub claim: Option<ClaimToken>,
    pub ttl: Option<Moment>,
    pub delay: Option<Moment>,
    pub priority: Option<i64>,
    pub record_ttl: Option<Span>,
    pub needs: Option<Vec<Needed>>,
}

/// An operation on every match.
#[derive(Clone, Debug)]
pub struct Scan {
    pub task: Task,
    pub template: Arc<Template>,
    pub states: States,
    pub after: Id,
    pub newest_first: bool,
    /// Only this entry, and those that needs join to it.
    pub flow: Option<Id>,
    /// Entries with an event after this are passed over.
    pub unchanged_since: Option<Cursor>,
}

#[derive(Clone, Debug)]
pub enum Task {
    List { limit: usize, bodies: bool, holder: Option<Identity> },
    Count(Option<Grouping>),
    Purge,
    Retry,
    Explain { reader: Option<ArcStr> },
}

#[derive(Clone, Debug)]
pub enum Grouping {
    Type,
    State,
    Cause,
    Field(Path),
}

#[derive(Clone, Debug)]
pub struct Follow {
    pub template: Arc<Template>,
    pub from: Origin,
    pub current: bool,
    pub cursors: bool,
    pub bodies: bool,
    pub limit: usize,
}

#[derive(Clone, Copy, Debug)]
pub enum Origin {
    Now,
    Start,
    At(Cursor),
}

impl Write {
    #[inline]
    pub fn of(entry: Entry) -> Write {
        let on_conflict = OnConflict::Replace;
        Write {
            entry,
            on_conflict,
            has_ttl: false,
            has_priority: false,
            timing: None,
            imported: None,
            document: None,
            departure: None,
        }
    }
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
            Step::Ack { claim: ClaimToken { id, .. }, .. } | Step::Delete { id, .. } => Some(*id),
            Step::Release(release) => Some(release.claim.id),
            Step::Fail(fail) => Some(fail.claim.id),
            Step::Update(update) => Some(update.id),
            _ => None,
        }
    }

    pub fn needs(&self) -> &[Needed] {
        match self {
            Step::Write(write) => write.timing.as_ref().map_or(&[], |timing| &timing.needs),
            Step::Release(release) => release.needs.as_deref().unwrap_or_default(),
            Step::Update(update) => update.needs.as_deref().unwrap_or_default(),
            _ => &[],
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Step::Write(_) => "write",
            Step::Fetch(Fetch { verb: Verb::Read, .. }) => "read",
            Step::Fetch(Fetch { verb: Verb::Take, .. }) => "take",
            Step::Fetch(Fetch { verb: Verb::Claim { .. }, .. }) => "claim",
            Step::Ack { .. } => "ack",
            Step::Release(_) => "release",
            Step::Fail(_) => "fail",
            Step::Update(_) => "update",
            Step::Delete { .. } => "delete",
            Step::Absent(_) => "absent",
        }
    }
}

impl Action {
    #[inline]
    pub fn steps(&self) -> &[Step] {
        match self {
            Action::Step(step) => std::slice::from_ref(step),
            Action::Atomic(steps) => steps,
            _ => &[],
        }
    }

    pub fn steps_mut(&mut self) -> &mut [Step] {
        match self {
            Action::Step(step) => std::slice::from_mut(step),
            Action::Atomic(steps) => steps,
            _ => &mut [],
        }
    }

    #[inline]
    pub fn fetch(&self) -> Option<&Fetch> {
        if let Action::Step(Step::Fetch(fetch)) = self { Some(fetch) } else { None }
    }
}

impl Request {
    #[inline]
    pub fn new(op: Op, action: Action, access: Arc<Access>) -> Request {
        let (wait, rendering) = (Span::ZERO, Rendering::default());
        Request {
            op,
            action,
            access,
            identity: None,
            wait,
            txn: None,
            id: None,
            scope: Scope::Here,
            condition: None,
            rendering,
        }
    }

    /// Whether its result must be remembered for a repeat to have no second effect.
    pub fn has_effect(&self) -> bool {
        self.op.changes() || self.action.fetch().is_some_and(|fetch| fetch.reader.is_some())
    }

    /// Whether it could change an entry other than a reader's position.
    pub fn alters_entries(&self) -> bool {
        let alters = |step: &Step| !matches!(step, Step::Absent(_) | Step::Fetch(Fetch { verb: Verb::Read, .. }));
        match &self.action {
            Action::Scan(scan) => matches!(scan.task, Task::Purge | Task::Retry),
            Action::Drop => true,
            action => action.steps().iter().any(alters),
        }
    }

    /// The first thing that it asks for which only the RDF layer can give.
    #[inline]
    pub fn rdf_feature(&self) -> Option<&'static str> {
        let shown = |rendering: &Rendering| {
            rendering.format.map(|_| "format").or((rendering.mediation == Some(true)).then_some("mediation"))
        };
        let in_step = |step: &Step| match step {
            Step::Write(write) => write.document.as_ref().map(|_| "format"),
            Step::Fetch(fetch) => shown(&fetch.rendering),
            _ => None,
        };
        let asked =
            matches!(self.action, Action::Query(_)).then_some("query").or(self.condition.as_ref().map(|_| "where"));
        asked.or(shown(&self.rendering)).or_else(|| self.action.steps().iter().find_map(in_step))
    }

    /// What narrows the template of a single search or scan, for a layer to narrow it further.
    pub fn narrowing_mut(&mut self) -> Option<&mut Narrowing> {
        let template = match &mut self.action {
            Action::Step(Step::Fetch(fetch)) => &mut fetch.template,
            Action::Scan(scan) => &mut scan.template,
            _ => return None,
        };
        Some(&mut Arc::make_mut(template).narrowing)
    }

    /// Lets its template match only these entries, at these versions.
    pub fn narrow(&mut self, mut among: Vec<(Id, u64)>) {
        among.sort_unstable();
        among.dedup();
        if let Some(narrowing) = self.narrowing_mut() {
            narrowing.among = Some(among.into());
        }
    }
}
