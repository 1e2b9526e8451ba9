//! One space, as a state machine. It is given the time and a request, and hands back replies, the
//! records to store, and its next deadline.
//!
//! Each file below adds one subject to [`Space`]. All of them change entries only through `commit.rs`.

mod cancel;
mod claims;
mod commit;
mod explain;
mod fetch;
mod follow;
mod graphs;
mod import;
mod moves;
mod readers;
mod recovery;
mod repeats;
mod reports;
mod steps;
mod survey;
mod timers;
mod transactions;
mod update;
mod waiters;
mod waking;
mod write;

use arcstr::ArcStr;

use self::claims::Finished;
use self::commit::{Change, Log};
pub(crate) use self::explain::Findings;
pub use self::recovery::Snapshot;
use self::repeats::{Repeats, Undo};
use self::transactions::Transactions;
use self::waiters::{Lack, Waiters};
use crate::config::{Config, Settings};
use crate::entry::Entry;
use crate::error::{Error, refuse};
use crate::history::History;
use crate::limits::Limits;
use crate::request::{Action, Request};
use crate::shares::Shares;
use crate::store::{Budget, Stalled, Store};
use crate::time::{Now, Time};
use crate::token::Id;

/// Names a request until it is answered. Each request to a space has a higher one than the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallerId(pub u64);

/// JSON text, or `None` for *no match*.
pub type Reply = Result<Option<Vec<u8>>, Error>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The result has been appended to the output.
    Done,
    NoMatch,
    /// It will come from [`Space::replies`].
    Later,
}

/// Why an attempt at a request gave no result. Whatever it changed is then put back.
#[derive(Debug)]
enum Halt {
    NoMatch,
    Stalled,
    Refused(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Halt {
        Halt::Refused(error)
    }
}

impl From<Stalled> for Halt {
    fn from(_: Stalled) -> Halt {
        Halt::Stalled
    }
}

type Attempt<T = ()> = Result<T, Halt>;

const OK: &[u8] = br#"{"ok":true}"#;

/// Entries that one request may examine before others get a turn: some tens of microseconds.
const SLICE: usize = 256;

/// A list or batch stops growing at this size, so that no reply is huge unless one entry is.
const PAGE_BYTES: usize = 16 << 20;

#[derive(Debug)]
pub struct Space {
    name: ArcStr,
    limits: Limits,
    now: Now,
    random: fastrand::Rng,
    store: Store,
    config: Config,
    history: History,
    /// The last id or place issued.
    serial: u64,
    /// The last fence issued.
    fence: u64,
    /// Changes that are in the store but not yet committed.
    draft: Vec<Change>,
    log: Log,
    waiters: Waiters,
    replies: Vec<(CallerId, Reply)>,
    transactions: Transactions,
    repeats: Repeats,
    /// What would take back the request being run. `None` unless it could be cancelled.
    undo: Option<Undo>,
    /// Why the last attempt found no match.
    lack: Lack,
    finished: Finished,
    /// How far each reader has looked in vain, beyond its stored position.
    reader_hints: foldhash::HashMap<readers::Seeker, readers::Hint>,
    /// Durable values that a layer keeps beside the entries.
    notes: std::collections::BTreeMap<u64, Box<[u8]>>,
    tidy_at: Time,
    /// What requests that add data get while memory or disk is short.
    pub shortage: Option<Error>,
    /// Why callers may not change this space, if they may not.
    pub read_only: Option<ArcStr>,
}

impl Space {
    /// An empty space. `seed` must be random, since it keeps this history apart from all others.
    /// Unless `logged`, it makes no records.
    pub fn new(name: &str, limits: Limits, now: Now, seed: u64, logged: bool) -> Space {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut space = Space {
            name: name.into(),
            limits,
            now,
            store: Store::default(),
            config: Config::default(),
            history: History::default(),
            serial: 0,
            fence: 0,
            draft: Vec::new(),
            log: Log::new(logged),
            waiters: Waiters::default(),
            replies: Vec::new(),
            transactions: Transactions::new(&mut random),
            repeats: Repeats::default(),
            undo: None,
            lack: Lack::default(),
            finished: Finished::default(),
            reader_hints: foldhash::HashMap::default(),
            notes: std::collections::BTreeMap::new(),
            tidy_at: Time::NEVER,
            shortage: None,
            read_only: None,
            random,
        };
        space.store.set_time(now.time);
        space.begin_history();
        space
    }

    /// Counts its readers and transactions together with those of other spaces. It must still be empty.
    #[must_use]
    pub fn sharing(mut self, shares: Shares) -> Space {
        self.config.shares = shares;
        self
    }

    /// Runs a request. No reply may be sent until the records from [`Space::flush`] are durable.
    pub fn handle(
        &mut self,
        now: Now,
        caller: CallerId,
        mut request: Request,
        out: &mut Vec<u8>,
    ) -> Result<Answer, Error> {
        self.catch_up(now);
        if request.id.is_some()
            && let Some(answer) = self.recognise(caller, &mut request, out)
        {
            return answer;
        }
        let answer = match self.attempt(&mut request, None, SLICE, out) {
            Ok(()) => Ok(Answer::Done),
            Err(Halt::Stalled) => Ok(self.park(caller, request, true)),
            Err(Halt::NoMatch) if request.wait.0 > 0 => Ok(self.park(caller, request, false)),
            Err(Halt::NoMatch) => Ok(self.give_up(&request, out)),
            Err(Halt::Refused(error)) => Err(self.note_refusal(&request, error)),
        };
        self.wake();
        answer
    }

    pub fn has_replies(&self) -> bool {
        !self.replies.is_empty()
    }

    /// The answers to earlier requests that have become ready.
    pub fn replies(&mut self) -> impl Iterator<Item = (CallerId, Reply)> + '_ {
        self.replies.drain(..)
    }

    /// Tries a request once, all or nothing. If `among` is given, no other entry can match.
    fn attempt(&mut self, request: &mut Request, among: Option<&[Id]>, budget: usize, out: &mut Vec<u8>) -> Attempt {
        let (start, serial_before) = (out.len(), self.serial);
        self.store.budget =
            Budget(budget.saturating_mul(request.action.steps().len().max(1)) / request.action.effort());
        self.lack = Lack::default();
        self.undo = request.id.as_ref().map(|_| Undo::default());
        let outcome = self.dispatch(request, among, out);
        if outcome.is_ok() {
            self.commit();
            self.remember(request, &out[start..]);
            // A transaction or a consuming rule gives out ids that no record holds. A restart must not issue them again.
            self.log.counters_due |= self.serial > self.log.reserved && self.serial > serial_before;
        } else {
            out.truncate(start);
            self.roll_back(0);
        }
        outcome
    }

    fn dispatch(&mut self, request: &mut Request, among: Option<&[Id]>, out: &mut Vec<u8>) -> Attempt {
        if let Some(reason) = self.read_only.as_ref().filter(|_| request.alters_entries()) {
            return Err(refuse!(NoPerm, "{reason}").into());
        }
        let Request { action, access, identity, txn, .. } = request;
        match action {
            Action::Step(_) | Action::Atomic(_) => match *txn {
                Some(txn) => self.run_in_transaction(txn, action, access, out),
                None => self.run_and_admit(action, access, among, out),
            },
            Action::RenewClaim(claim, lease) => self.renew_claim(*claim, *lease, access, out),
            Action::RenewTxn(txn, lease) => self.renew_transaction(*txn, *lease, access, out),
            Action::Release { claim, delay } => self.release(*claim, *delay, access, out),
            Action::Fail { claim, error, delay, retry } => {
                self.fail(*claim, error.clone(), *delay, *retry, access, out)
            }
            Action::Show(id) => self.show(*id, access, out),
            Action::Survey(survey) => self.survey(survey, access, identity.as_ref(), out),
            Action::Follow(follow) => self.follow(follow, access, out),
            Action::Begin { lease, locking } => self.begin(*lease, *locking, access, out),
            Action::Commit(txn) => self.commit_transaction(*txn, access, out),
            Action::Abort(txn) => self.abort(*txn, access, out),
            Action::Cancel(id) => self.cancel(id, out),
            Action::Waiters => self.report_waiters(access, out),
            Action::Transactions => self.report_transactions(out),
            Action::Stats => self.report_stats(access, out),
            Action::Drop => self.drop_everything(out),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn now(&self) -> Now {
        self.now
    }

    pub fn settings(&self) -> &Settings {
        &self.config.settings
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    /// An entry that has not expired.
    pub fn get(&self, id: Id) -> Option<&Entry> {
        self.store.get(id).filter(|entry| !entry.is_expired(self.now.time))
    }

    pub fn entry_count(&self) -> usize {
        self.store.len
    }

    /// Roughly the bytes of memory in use.
    pub fn weight(&self) -> usize {
        /// An entry's share of the ordered sets and of a typical index.
        const BOOKKEEPING: usize = 48;
        let entries = self.store.bytes + self.store.aid_bytes + self.store.len * BOOKKEEPING;
        size_of::<Space>() + entries + self.history.bytes + self.repeats.bytes + self.transactions.bytes
    }

    /// Whether forgetting this space would lose nothing.
    pub fn is_blank(&self) -> bool {
        self.holds_nothing() && !self.log.is_stored()
    }

    fn holds_nothing(&self) -> bool {
        self.store.len == 0
            && self.history.next == 0
            && !self.log.followed
            && self.notes.is_empty()
            && self.repeats.is_empty()
            && self.waiters.is_empty()
            && self.transactions.is_empty()
            && self.read_only.is_none()
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }
}
