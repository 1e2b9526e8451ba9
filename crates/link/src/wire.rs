//! The messages between sites. Each is one frame, in postcard.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tupled_model::call::Call;
use tupled_model::error::{Code, Error, Exceeded, refuse};
use tupled_model::operation::Op;
use tupled_net::frames::Reader;

use crate::clocks::Reading;
use crate::error::Result;
use crate::handoff::parcel::{Offer, Verdicts};
use crate::load::Load;
use crate::map::Route;
use crate::metadata::SiteId;
use crate::permit::{Bounds, Need, Permit};

/// The value of the `Upgrade` header. Any change to the types below needs a new one.
pub const PROTOCOL: &str = "tupled-link/2";

const LARGEST_QUESTION: usize = 1 << 20;

/// How long a neighbour may send nothing before its link counts as down.
pub const SILENCE: Duration = Duration::from_secs(5);

/// Updates to the map, one after another. Each is encoded once for all who hear it.
pub type News = serde_bytes::ByteBuf;

#[derive(Serialize, Deserialize)]
pub enum Frame {
    Hello {
        card: Card,
        link: String,
        session: u64,
        share: Option<Vec<String>>,
        allow_memory: bool,
    },
    Welcome {
        card: Card,
        permit: Permit,
        adverts: News,
    },
    Unwelcome(String),
    /// The dialler has no objection either, and these are its adverts.
    Ready(News),
    Ping(u64),
    Pong(u64),
    News(News),
    /// Asks for the whole adverts of these sites.
    Gaps(BTreeSet<SiteId>),
    /// The link has been removed.
    Bye,
    Routed(Envelope),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Card {
    pub id: SiteId,
    /// Its URL, if it is on a server.
    pub name: String,
    pub keeps_data: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Envelope {
    pub from: SiteId,
    pub to: SiteId,
    pub route: Route,
    /// The position in the route of the link being crossed.
    pub hop: usize,
    pub message: Message,
}

#[derive(Serialize, Deserialize)]
pub enum Message {
    Ask(u64, Question),
    /// The asker no longer wants its answer.
    Forget(u64),
    Answer(u64, Result<Answer, Failure>),
    Offer(Offer),
    Verdicts(Verdicts),
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Question {
    /// A `read`, `list`, `count`, `purge` or `follow`.
    Run(Query),
    /// How many entries could a `Pull` have?
    Probe(Query),
    /// Hand over what this `read` finds. An offer is the answer, unless there is nothing.
    Pull(Query),
    /// The asker is leaving: settle every hand-off to it, and start no more.
    Settle,
    /// Link to this space in place of the asker.
    Relink(Wish),
    /// Remove every link to the asker.
    Part,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Wish {
    pub site: SiteId,
    pub url: String,
    pub name: String,
    pub share: Option<Vec<String>>,
    /// The space has the asker's entries now, so it takes over what was forwarded there or mirrored from there.
    pub inherit: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Query {
    /// As a RESP command.
    pub words: Vec<String>,
    pub caller: String,
    /// The caller's own, narrowed by each link crossed.
    pub bounds: Bounds,
    /// Entries that the asker has refused.
    pub except: Vec<u64>,
    /// The asker keeps nothing on disk, and no link crossed so far allows that.
    pub perishable: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    Nothing,
    /// From a `read`, or from a `list` with its next page.
    Entries(Vec<Load>, Option<String>),
    /// With each value as JSON, and how many entries have it.
    Count(usize, Vec<(Option<Box<str>>, usize)>),
    /// From a `follow`: with its cursor, and the clock by which it tells its times.
    Changes(Vec<Change>, String, Reading),
    TooOld,
    /// Made by the asker itself from an offer: how many it took in, and the ids that it refused for good.
    Arrived(usize, Vec<u64>),
}

#[derive(Serialize, Deserialize)]
pub enum Change {
    Present(Load),
    /// An entry's id, and the number of the event that took it away.
    Gone(u64, u8),
    /// All that was already there has been listed.
    Synced,
}

/// An error as it crosses a link.
#[derive(Serialize, Deserialize)]
pub struct Failure {
    code: String,
    exceeded: Option<String>,
    message: String,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        let exceeded = error.exceeded.map(|exceeded| exceeded.name().into());
        Failure { code: error.code.name().into(), exceeded, message: error.message }
    }
}

impl From<Failure> for Error {
    fn from(Failure { code, exceeded, message }: Failure) -> Error {
        let (code, exceeded) = (Code::from_name(&code), exceeded.as_deref().and_then(Exceeded::from_name));
        Error { code: code.unwrap_or(Code::Invalid), exceeded, message: format!("{message:.400}") }
    }
}

impl Query {
    pub fn new(call: &Call<'_>, caller: &str, bounds: Bounds) -> Query {
        let words = call.words().map(|word| String::from_utf8_lossy(word).into()).collect();
        Query { words, caller: caller.into(), bounds, except: Vec::new(), perishable: false }
    }

    pub fn op(&self) -> Option<Op> {
        Op::from_name(self.words.first()?.as_bytes())
    }
}

impl Question {
    /// A question may stay open for a minute, so its size is bounded well below a frame's.
    pub fn is_too_large(&self) -> bool {
        let (Question::Run(query) | Question::Probe(query) | Question::Pull(query)) = self else { return false };
        let bounds = query.bounds.types.iter().chain(&query.bounds.graphs).flatten();
        let texts = query.words.iter().chain(bounds).chain([&query.caller]);
        texts.map(|text| size_of::<String>() + text.len()).sum::<usize>() + 8 * query.except.len() > LARGEST_QUESTION
    }
}

impl Message {
    /// What the sender must be permitted on each link.
    pub fn need(&self) -> Need {
        match self {
            Message::Ask(_, Question::Run(query)) if query.op() != Some(Op::Purge) => Need::Read,
            Message::Ask(_, Question::Run(_) | Question::Probe(_) | Question::Pull(_) | Question::Settle)
            | Message::Verdicts(_) => Need::Take,
            Message::Offer(_) => Need::Give,
            _ => Need::Nothing,
        }
    }

    /// Cuts it down to what a link lets through.
    pub fn confine(&mut self, Permit { bounds, allow_memory, .. }: &Permit) {
        match self {
            Message::Ask(_, Question::Run(query) | Question::Probe(query) | Question::Pull(query)) => {
                query.bounds.narrow(bounds);
                query.perishable &= !allow_memory;
            }
            Message::Offer(offer) => {
                offer.parcels.iter_mut().for_each(|parcel| _ = parcel.load.take_if(|load| !bounds.covers(&load.0)))
            }
            _ => {}
        }
    }
}

impl Frame {
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_allocvec(self).expect("a frame can be encoded")
    }

    /// Also gives its size.
    pub async fn read(from: &mut Reader) -> Result<(Frame, usize)> {
        let bytes = from.receive().await.map_err(|fault| match fault.kind() {
            ErrorKind::TimedOut => refuse!(TryAgain, "the other side has sent nothing for {} s", SILENCE.as_secs()),
            ErrorKind::InvalidData => {
                Error::limit(Exceeded::Size, "the other side sent a message that is over this side's --max-request")
            }
            _ => refuse!(TryAgain, "the other side closed the connection"),
        })?;
        postcard::from_bytes(&bytes).map(|frame| (frame, bytes.len())).map_err(|_| malformed())
    }
}

pub fn malformed() -> Error {
    refuse!(Invalid, "the other side sent a message that makes no sense in {PROTOCOL}")
}
