//! An entry, kept small: its own text is one allocation, and the rest is shared with entries that were written alike.

use std::cell::RefCell;
use std::hash::BuildHasher;

use arcstr::ArcStr;
use triomphe::Arc;

use crate::access::Access;
use crate::identity::Identity;
use crate::job::{Job, NO_JOB, NO_RUN, Run};
pub use crate::state::State;
use crate::time::{Span, Time};
use crate::token::Id;
use crate::topic;
use crate::type_name::is_within;

/// Cheap to clone: the history and replies share an entry's text with the space.
#[derive(Clone, Debug)]
pub struct Entry {
    pub id: Id,
    pub written_at: Time,
    /// The data, then the key, then the lane.
    text: Arc<str>,
    details: Arc<Details>,
}

/// The parts of an entry that are seldom the same as another's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Text<'a> {
    /// Compact JSON.
    pub data: &'a str,
    pub key: Option<&'a str>,
    pub lane: Option<&'a str>,
}

#[derive(Clone, Debug)]
struct Details {
    labels: Arc<Labels>,
    status: Status,
    /// Of the key and the lane, which are never empty.
    lengths: [u16; 2],
    /// It has nothing but a type and data.
    is_plain: bool,
    shares_status: bool,
    shares_labels: bool,
}

/// What only a write sets.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels {
    pub type_name: ArcStr,
    /// The types that its writer's token is bound to. In its lane, it holds up no others.
    pub lane_types: Option<ArcStr>,
    pub max_attempts: Option<u32>,
    pub from: Option<Identity>,
    pub to: Option<Identity>,
    pub origin: Option<ArcStr>,
    pub graph: Option<Graph>,
    pub job: Option<Arc<Job>>,
}

/// What changes as an entry is handled. The journal can store it without the data.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Status {
    pub state: State,
    pub version: u64,
    pub priority: i64,
    /// Its place in the order of delivery.
    pub place: Serial,
    /// Its place in the line that readers follow.
    pub reader_position: Serial,
    pub lane_place: Serial,
    /// Zero unless it is delayed, or is to be when its claim ends.
    pub ready_at: Time,
    /// When its last delay ended, or it was revived. Zero if it has been ready since it was written.
    pub ready_since: Time,
    /// From when it was written, so that entries written at different times can share it.
    pub ttl: Span,
    pub attempts: u32,
    pub claim: Option<Claim>,
    /// Who holds the claim, or held the one that ended with `error`.
    pub holder: Option<Identity>,
    pub error: Option<ArcStr>,
    /// What a layer keeps with the entry. Never shown.
    pub attachment: Option<ArcStr>,
    /// Taken by an open locking transaction. Never stored, because a restart ends those.
    pub locked: bool,
    pub run: Option<Arc<Run>>,
}

/// Begins the attachment of an entry that was written for another space. `retry` makes such an entry `moving`, not ready.
pub const OUTBOUND: &str = ">";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Claim {
    pub fence: u64,
    pub since: Time,
    pub until: Time,
    /// What a `renew` with no lease of its own grants.
    pub lease: Span,
    /// The [digest](Access::digest) of the token that made it, if it has a holder. Otherwise zero.
    pub owner: u32,
    /// Whether it is one of the entry's attempts.
    pub counted: bool,
    /// The entry has been replaced since, so it runs once more however this claim ends.
    pub again: bool,
    /// The lane that it was claimed in, if a replacement has left that. The lane waits for the holder all the same.
    pub former_lane: Option<ArcStr>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Graph {
    pub iri: ArcStr,
    /// N-Triples, which the engine never looks into.
    pub rdf: ArcStr,
}

/// A number from the counter that also issues ids, so that all of them can be ordered together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Serial(pub u64);

impl Serial {
    /// The entry's own id.
    pub const OWN: Serial = Serial(0);
    /// To be issued when the entry becomes ready.
    pub const PENDING: Serial = Serial(1);

    pub fn issued(self) -> Option<u64> {
        (self.0 > 1).then_some(self.0)
    }
}

impl Default for Status {
    fn default() -> Status {
        Status {
            state: State::Ready,
            version: 1,
            priority: 0,
            place: Serial::OWN,
            reader_position: Serial::OWN,
            lane_place: Serial::OWN,
            ready_at: Time(0),
            ready_since: Time(0),
            ttl: Span::FOREVER,
            attempts: 0,
            claim: None,
            holder: None,
            error: None,
            attachment: None,
            locked: false,
            run: None,
        }
    }
}

impl Status {
    #[inline]
    pub fn run(&self) -> &Run {
        self.run.as_deref().unwrap_or(&NO_RUN)
    }

    pub fn run_mut(&mut self) -> &mut Run {
        Arc::make_mut(self.run.get_or_insert_default())
    }

    /// Keeps an entry that has never been ready out of every line until `time`.
    pub fn delay_until(&mut self, time: Time) {
        (self.state, self.ready_at) = (State::Delayed, time);
        (self.place, self.reader_position) = (Serial::PENDING, Serial::PENDING);
    }
}

impl Labels {
    pub fn of_type(type_name: impl Into<ArcStr>) -> Labels {
        Labels { type_name: type_name.into(), ..Labels::default() }
    }

    #[must_use]
    pub fn with_job(self, job: Job) -> Labels {
        Labels { job: (job != NO_JOB).then(|| Arc::new(job)), ..self }
    }
}

/// What an allocation costs beyond its own bytes.
const OVERHEAD: usize = 24;

thread_local! {
    /// The details that entries were recently made with, by their hash.
    static RECENT: RefCell<Vec<Option<Arc<Details>>>> = RefCell::new(vec![None; 512]);
    /// Those of the last plain entry. A restart makes millions in a row, and this spares it the hashing.
    static LAST_PLAIN: RefCell<Option<Arc<Details>>> = const { RefCell::new(None) };
}

impl Details {
    /// Gives the same allocation as for other recent entries that have these.
    fn shared(labels: &Labels, status: Status, lengths: [u16; 2]) -> Arc<Details> {
        let make = |status: Status, is_shared| {
            let is_plain = lengths == [0, 0]
                && status == Status::default()
                && *labels == Labels::of_type(labels.type_name.clone());
            let labels = Arc::new(labels.clone());
            Arc::new(Details { labels, status, lengths, is_plain, shares_status: is_shared, shares_labels: is_shared })
        };
        let is_unique = labels.graph.is_some() || labels.origin.is_some() || status.error.is_some();
        let is_unique_job = status.run.is_some() || labels.job.as_ref().is_some_and(|job| job.is_one_off());
        if is_unique || is_unique_job || status.attachment.is_some() {
            return make(status, false);
        }
        let hash = foldhash::fast::FixedState::default().hash_one((labels, status.priority, status.ttl, lengths));
        RECENT.with_borrow_mut(|recent| {
            let position = hash as usize % recent.len();
            let slot = &mut recent[position];
            match slot.as_ref().filter(|known| known.lengths == lengths && *known.labels == *labels) {
                Some(known) if known.status == status && known.shares_status => known.clone(),
                Some(known) if known.status != status => {
                    let own = Details {
                        status,
                        is_plain: false,
                        shares_status: false,
                        shares_labels: true,
                        ..(**known).clone()
                    };
                    slot.insert(Arc::new(own)).clone()
                }
                // The first gets a copy of its own, which its weight counts, since there may never be a second.
                known => {
                    let details = make(status, known.is_some());
                    slot.insert(details).clone()
                }
            }
        })
    }

    fn weight(&self) -> usize {
        let Details { status, labels, .. } = self;
        let texts = |texts: &[Option<&ArcStr>]| texts.iter().flatten().map(|text| OVERHEAD + text.len()).sum::<usize>();
        fn identity(identity: &Option<Identity>) -> Option<&ArcStr> {
            identity.as_ref().map(|identity| &identity.0)
        }
        let mut weight = 0;
        if !self.shares_status {
            let own = [status.error.as_ref(), status.attachment.as_ref(), identity(&status.holder)];
            weight += OVERHEAD + size_of::<Details>() + texts(&own) + status.run.as_deref().map_or(0, Run::weight);
        }
        if !self.shares_labels {
            let (iri, rdf) = labels.graph.as_ref().map(|graph| (&graph.iri, &graph.rdf)).unzip();
            let own = [labels.origin.as_ref(), identity(&labels.from), identity(&labels.to), iri, rdf];
            weight += OVERHEAD + size_of::<Labels>() + texts(&own) + labels.job.as_deref().map_or(0, Job::weight);
        }
        weight
    }
}

impl Entry {
    /// Its key and lane must have passed [`crate::limits::check_name`].
    pub fn new(id: Id, written_at: Time, text: Text<'_>, labels: &Labels, status: Status) -> Entry {
        let [key, lane] = [text.key, text.lane].map(Option::unwrap_or_default);
        let lengths = [key, lane].map(|name| u16::try_from(name.len()).expect("a name is short"));
        let text = if lengths == [0, 0] { text.data.into() } else { [text.data, key, lane].concat().as_str().into() };
        Entry { id, written_at, text, details: Details::shared(labels, status, lengths) }
    }

    pub fn plain(id: Id, type_name: &str, data: &str, written_at: Time) -> Entry {
        let details = LAST_PLAIN.with_borrow_mut(|last| {
            last.take_if(|last| !last.shares_status || last.labels.type_name != type_name);
            last.get_or_insert_with(|| Details::shared(&Labels::of_type(type_name), Status::default(), [0, 0])).clone()
        });
        Entry { id, written_at, text: data.into(), details }
    }

    /// Has an entry that has just been altered share what it can again.
    pub fn share(&mut self) {
        if !self.details.shares_status {
            self.details = Details::shared(self.labels(), self.status().clone(), self.details.lengths);
        }
    }

    #[inline]
    #[must_use]
    pub fn with_data(&self, data: &str) -> Entry {
        let names = &self.text[self.data().len()..];
        let text = if names.is_empty() { data.into() } else { [data, names].concat().as_str().into() };
        Entry { text, details: self.details.clone(), ..*self }
    }

    #[must_use]
    pub fn with_text(&self, text: Text<'_>) -> Entry {
        Entry::new(self.id, self.written_at, text, self.labels(), self.status().clone())
    }

    #[inline]
    pub fn text(&self) -> Text<'_> {
        Text { data: self.data(), key: self.key(), lane: self.lane() }
    }

    #[inline]
    pub fn data(&self) -> &str {
        let [key, lane] = self.details.lengths.map(usize::from);
        &self.text[..self.text.len() - key - lane]
    }

    #[inline]
    pub fn key(&self) -> Option<&str> {
        let [key, lane] = self.details.lengths.map(usize::from);
        (key > 0).then(|| &self.text[self.text.len() - lane - key..][..key])
    }

    #[inline]
    pub fn lane(&self) -> Option<&str> {
        let lane = usize::from(self.details.lengths[1]);
        (lane > 0).then(|| &self.text[self.text.len() - lane..])
    }

    #[inline]
    pub fn type_name(&self) -> &ArcStr {
        &self.labels().type_name
    }

    /// True only if it has nothing but a type and data, so that callers can skip the rest.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.details.is_plain
    }

    #[inline]
    pub fn status(&self) -> &Status {
        &self.details.status
    }

    #[inline]
    pub fn labels(&self) -> &Labels {
        &self.details.labels
    }

    pub fn status_mut(&mut self) -> &mut Status {
        &mut self.details_mut().status
    }

    pub fn labels_mut(&mut self) -> &mut Labels {
        let details = self.details_mut();
        details.shares_labels = false;
        Arc::make_mut(&mut details.labels)
    }

    #[inline]
    pub fn job(&self) -> &Job {
        self.labels().job.as_deref().unwrap_or(&NO_JOB)
    }

    pub fn job_mut(&mut self) -> &mut Job {
        Arc::make_mut(self.labels_mut().job.get_or_insert_default())
    }

    #[inline]
    pub fn run(&self) -> &Run {
        self.status().run()
    }

    pub fn run_mut(&mut self) -> &mut Run {
        self.status_mut().run_mut()
    }

    fn details_mut(&mut self) -> &mut Details {
        let details = Arc::make_mut(&mut self.details);
        (details.is_plain, details.shares_status) = (false, false);
        details
    }

    /// Whether `other` is this entry with at most another status.
    #[inline]
    pub fn differs_only_in_status(&self, other: &Entry) -> bool {
        Arc::ptr_eq(&self.text, &other.text)
            && self.written_at == other.written_at
            && self.details.labels == other.details.labels
    }

    #[inline]
    pub fn state(&self) -> State {
        self.status().state
    }

    #[inline]
    pub fn expires_at(&self) -> Time {
        self.written_at.after(self.status().ttl)
    }

    pub fn expire_at(&mut self, time: Time) {
        self.status_mut().ttl = self.written_at.until(time);
    }

    pub fn iri(&self) -> Option<&ArcStr> {
        self.labels().graph.as_ref().map(|graph| &graph.iri)
    }

    /// Whether a token's bounds take it in.
    pub fn is_open_to(&self, access: &Access) -> bool {
        access.covers_type(self.type_name()) && self.is_within_bounds_of(access)
    }

    /// As [`Entry::is_open_to`], for a token that is known to cover its type.
    #[inline]
    pub fn is_within_bounds_of(&self, access: &Access) -> bool {
        self.iri().is_none_or(|iri| access.covers_graph(iri))
            && (access.topics.is_empty() || self.is_within_topics(&access.topics))
    }

    /// True of any entry that is not an MQTT message.
    pub fn is_within_topics(&self, filters: &[String]) -> bool {
        let is_matched = |name: &str| filters.iter().any(|filter| topic::includes(filter, name));
        !is_within(self.type_name(), topic::MESSAGE)
            || topic::topic_in(self.data()).is_some_and(|name| is_matched(&name))
    }

    /// Its topic, if it is a retained MQTT message.
    pub fn retained_topic(&self) -> Option<std::borrow::Cow<'_, str>> {
        let key = self.key().filter(|_| self.type_name() == topic::MESSAGE)?;
        topic::topic_in(self.data()).filter(|name| topic::key_for(name) == key)
    }

    /// Whether it is for everyone, or routed to this caller.
    #[inline]
    pub fn reaches(&self, caller: Option<&Identity>) -> bool {
        self.labels().to.as_ref().is_none_or(|to| to.reaches(caller))
    }

    pub fn fence(&self) -> Option<u64> {
        self.status().claim.as_ref().map(|claim| claim.fence)
    }

    /// How long its present claim may last.
    pub fn claim_limit(&self) -> Span {
        self.run().claim_limit.or(self.job().time_limit).unwrap_or(Span::FOREVER)
    }

    pub fn runs_again(&self) -> bool {
        self.status().claim.as_ref().is_some_and(|claim| claim.again)
    }

    /// The lanes that it may hold up.
    pub fn lanes(&self) -> impl Iterator<Item = &str> {
        self.lane().into_iter().chain(self.status().claim.as_ref().and_then(|claim| claim.former_lane.as_deref()))
    }

    /// Since when it has waited to be handed out.
    pub fn ready_since(&self) -> Time {
        self.status().ready_since.max(self.written_at)
    }

    /// Ready, and not hidden by a transaction.
    #[inline]
    pub fn is_offered(&self) -> bool {
        self.state() == State::Ready && !self.status().locked
    }

    /// In someone's hands, so that it neither expires nor lets its lane move on.
    #[inline]
    pub fn is_held(&self) -> bool {
        matches!(self.state(), State::Claimed | State::Moving) || self.status().locked
    }

    /// Whether a limit counts it as running.
    #[inline]
    pub fn fills_slot(&self) -> bool {
        self.state() == State::Claimed || self.status().locked
    }

    /// When it is due to be removed.
    #[inline]
    pub fn ends_at(&self) -> Time {
        if self.state().is_record() { self.run().kept_until } else { self.expires_at() }
    }

    /// A record that callers can find. Others are kept only as the inputs of entries that needed them.
    #[inline]
    pub fn is_shown_record(&self) -> bool {
        self.state().is_record() && self.run().kept_until != Time(0)
    }

    /// Expiry is done in slices, so an entry can be past its time and not yet removed.
    #[inline]
    pub fn is_expired(&self, now: Time) -> bool {
        self.ends_at() <= now && !self.is_held()
    }

    pub fn reader_position(&self) -> Option<u64> {
        let position = self.status().reader_position;
        (position != Serial::PENDING).then(|| position.issued().unwrap_or(self.id.0))
    }

    /// The bytes of its data, its triples and what its job holds.
    #[inline]
    pub fn content_len(&self) -> usize {
        let Labels { graph, job, .. } = self.labels();
        self.data().len()
            + graph.as_ref().map_or(0, |graph| graph.rdf.len())
            + job.as_deref().map_or(0, Job::content_len)
    }

    /// Roughly the bytes of its JSON.
    #[inline]
    pub fn shown_len(&self) -> usize {
        128 + self.text.len() + self.details.weight()
    }

    /// Roughly the bytes of memory that it takes.
    #[inline]
    pub fn weight(&self) -> usize {
        size_of::<Entry>() + OVERHEAD + self.text.len() + self.details.weight()
    }
}
