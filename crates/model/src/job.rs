//! The parts of an entry that only jobs have. They sit behind one pointer each, so other entries do not pay for them.

use std::sync::Arc;

use arcstr::ArcStr;

use crate::error::{Error, clip, invalid};
use crate::json::Json;
use crate::time::{Span, Time};
use crate::token::Id;

/// What a write asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Job {
    /// Zero leaves no record, whatever the defaults say.
    pub record_ttl: Option<Span>,
    pub time_limit: Option<Span>,
    /// JSON that [`Backoff::parse`] accepts.
    pub backoff: Option<ArcStr>,
    pub meta: Option<ArcStr>,
    /// It was written with `on_conflict once`, so its record never goes early.
    pub once: bool,
    pub runs_on_failure: bool,
    pub needs: Option<Arc<[Need]>>,
    /// A JSON array with the input of each carried need, in order.
    pub carried: Option<ArcStr>,
    pub body: Option<Arc<[u8]>>,
    pub content_type: Option<ArcStr>,
}

/// What has become of a job.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Run {
    pub started_at: Time,
    pub finished_at: Time,
    /// When a record ends. Zero if it is kept only as an input.
    pub kept_until: Time,
    pub result: Option<ArcStr>,
    pub moved_to: Option<ArcStr>,
    pub progress: Option<ArcStr>,
    /// A JSON array of the last failures.
    pub errors: Option<ArcStr>,
    /// It is dead because this entry failed, which may be the need of a need.
    pub failed_need: Option<Id>,
    /// The delay and the default ttl, which start when it is unblocked.
    pub held_delay: Span,
    pub held_ttl: Option<Span>,
    /// The limits and values that its claim began under, once its data has changed.
    pub gates: Option<Vec<[u64; 2]>>,
    /// The time limit that its claim began under, once a replacement has another.
    pub claim_limit: Option<Span>,
    /// JSON arrays that only the entry in a reply has.
    pub inputs: Option<ArcStr>,
    pub outstanding: Option<ArcStr>,
}

pub(crate) static NO_JOB: Job = Job {
    record_ttl: None,
    time_limit: None,
    backoff: None,
    meta: None,
    once: false,
    runs_on_failure: false,
    needs: None,
    carried: None,
    body: None,
    content_type: None,
};

pub(crate) static NO_RUN: Run = Run {
    started_at: Time(0),
    finished_at: Time(0),
    kept_until: Time(0),
    result: None,
    moved_to: None,
    progress: None,
    errors: None,
    failed_need: None,
    held_delay: Span::ZERO,
    held_ttl: None,
    gates: None,
    claim_limit: None,
    inputs: None,
    outstanding: None,
};

/// An entry that a job waits for. A carried one has ended and is not in this space, so the job holds its input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Need(pub u64);

impl Need {
    const CARRIED: u64 = 1 << 63;

    pub fn new(id: Id, is_carried: bool) -> Need {
        Need(id.0 & !Need::CARRIED | if is_carried { Need::CARRIED } else { 0 })
    }

    pub fn id(self) -> Id {
        Id(self.0 & !Need::CARRIED)
    }

    pub fn is_carried(self) -> bool {
        self.0 & Need::CARRIED != 0
    }
}

/// It is sent back as a header.
pub fn check_content_type(text: &str) -> Result<(), Error> {
    if text.len() <= 255 && text.contains('/') && text.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic()) {
        return Ok(());
    }
    Err(invalid!("{:?} is not a media type, such as image/png", clip(text)))
}

fn bytes(texts: &[&Option<ArcStr>]) -> usize {
    texts.iter().copied().flatten().map(|text| 24 + text.len()).sum()
}

impl Job {
    pub fn needs(&self) -> &[Need] {
        self.needs.as_deref().unwrap_or_default()
    }

    /// The needs that are entries of this space.
    pub fn needs_here(&self) -> impl Iterator<Item = Id> {
        self.needs().iter().filter(|need| !need.is_carried()).map(|need| need.id())
    }

    pub fn carried_inputs(&self) -> impl Iterator<Item = Json<'_>> {
        Json::new(self.carried.as_deref().unwrap_or("[]")).elements()
    }

    pub fn leaves_record(&self) -> bool {
        self.record_ttl.is_some_and(|ttl| ttl != Span::ZERO)
    }

    /// What [`Run::kept_until`] is for an entry that goes at this time.
    pub fn record_end(&self, finished_at: Time) -> Time {
        self.record_ttl.filter(|_| self.leaves_record()).map_or(Time(0), |ttl| finished_at.after(ttl))
    }

    /// Whether other entries are unlikely to have the same.
    pub(crate) fn is_one_off(&self) -> bool {
        self.meta.is_some() || self.needs.is_some() || self.body.is_some()
    }

    pub(crate) fn content_len(&self) -> usize {
        self.body.as_ref().map_or(0, |body| body.len()) + 8 * self.needs().len() + bytes(&[&self.meta, &self.carried])
    }

    pub(crate) fn weight(&self) -> usize {
        size_of::<Job>() + self.content_len() + bytes(&[&self.backoff, &self.content_type])
    }
}

impl Run {
    pub(crate) fn weight(&self) -> usize {
        let texts = [&self.result, &self.moved_to, &self.progress, &self.errors, &self.inputs, &self.outstanding];
        size_of::<Run>() + bytes(&texts) + self.gates.as_ref().map_or(0, |gates| 16 * gates.len())
    }
}

/// The pauses between attempts.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    first: Span,
    factor: f64,
    max: Span,
    jitter: f64,
}

impl Default for Backoff {
    fn default() -> Backoff {
        Backoff { first: Span::seconds(1), factor: 2.0, max: Span::seconds(300), jitter: 0.0 }
    }
}

impl Backoff {
    pub fn parse(json: Json<'_>) -> Result<Backoff, Error> {
        if !json.is_object() {
            return Err(invalid!(r#"it must be an object, such as {{"first":"1s","factor":2,"max":"5m","jitter":0}}"#));
        }
        let (mut backoff, mut max) = (Backoff::default(), None);
        for (name, value) in json.members() {
            let name = name.string().unwrap_or_default();
            let span =
                || value.string().as_deref().unwrap_or(value.text()).parse::<Span>().map_err(|e| e.within(&name));
            let number = |least: f64, most: f64| {
                let number = value.text().parse().ok().filter(|number| (least..=most).contains(number));
                number.ok_or_else(|| invalid!("{name} must be a number from {least} to {most}"))
            };
            match &*name {
                "first" => backoff.first = span()?,
                "max" => max = Some(span()?),
                "factor" => backoff.factor = number(1.0, 1000.0)?,
                "jitter" => backoff.jitter = number(0.0, 1.0)?,
                _ => {
                    return Err(invalid!("it has no member {:?}; it takes first, factor, max and jitter", clip(&name)));
                }
            }
        }
        // A first pause above the usual ceiling was asked for, and is not to be cut.
        backoff.max = max.unwrap_or(backoff.max.max(backoff.first));
        Ok(backoff)
    }

    /// The pause after so many attempts. `chance` is from 0 to 1.
    pub fn pause(&self, attempts: u32, chance: f64) -> Span {
        let grown = self.first.0 as f64 * self.factor.powi(attempts.saturating_sub(1).min(100) as i32);
        Span((grown.min(self.max.0 as f64) * (1.0 - self.jitter * chance)) as u64)
    }
}
