//! The messages between sites. Each is one frame, in postcard.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tupled_model::access::{Access, Right};
use tupled_model::call::Call;
use tupled_model::error::{Code, Error, Exceeded, refuse};
use tupled_model::operation::Op;
use tupled_net::frames::Reader;

use crate::clocks::{Reading, Since};
use crate::error::Result;
use crate::handoff::parcel::{Offer, Purpose, Verdicts};
use crate::load::Load;
use crate::map::Route;
use crate::metadata::SiteId;
use crate::permit::{Bounds, Need, Permit};
use crate::tree::Stop;

/// The value of the `Upgrade` header. Any change to the types below needs a new one.
pub const PROTOCOL: &str = "tupled-link/2";

const LARGEST_QUESTION: usize = 1 << 20;
/// The body of another layer's question.
pub const LARGEST_BODY: usize = 32 << 20;

/// How long a neighbour may send nothing before its link counts as down.
pub const SILENCE: Duration = Duration::from_secs(5);

/// Updates to the map, one after another. Each is encoded once for all who hear it.
pub type News = ByteBuf;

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
    /// To a neighbour, which sends reports until there has been one for each site that is asked.
    Spread(u64, Spread),
    Reports(u64, Vec<Report>),
}

/// A question for many sites.
#[derive(Serialize, Deserialize)]
pub struct Spread {
    pub origin: SiteId,
    pub question: Question,
    /// The receiver, and then those beyond it.
    pub stops: Vec<Stop>,
    pub timing: Timing,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Timing {
    /// How long the receiver may keep reports back, to send them together.
    pub hold: Duration,
    /// How much less that is at each further site.
    pub step: Duration,
    /// Refusals, and the first find, are not kept back.
    pub eager: bool,
}

/// One site's answer to a spread question. Only the asker decodes it.
#[derive(Serialize, Deserialize)]
pub struct Report {
    pub site: SiteId,
    pub worth: Worth,
    answer: ByteBuf,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Worth {
    Nothing,
    Found,
    Refused,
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
    /// For another layer. The query's one word is the topic.
    Inquire(Query, Foreign),
    /// A `follow` for a caller. If it has no cursor, it starts at the time given.
    Follow(Query, Option<Since>),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Foreign {
    pub body: ByteBuf,
    pub patience: Duration,
    pub most_bytes: usize,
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

/// How long ago an entry of the types that were asked about last left a site or came to it, if one has.
pub type Stillness = Option<Duration>;

#[derive(Serialize, Deserialize)]
pub enum Answer {
    Nothing,
    /// From a `read`, or from a `list` with its next page.
    Entries(Vec<Load>, Option<String>, Stillness),
    /// With each value as JSON, and how many entries have it.
    Count(usize, Vec<(Option<Box<str>>, usize)>, Stillness),
    /// From a `follow`: with its cursor, and the clock by which it tells its times.
    Changes(Vec<Change>, String, Reading),
    TooOld,
    /// Made by the asker itself from an offer: how many it took in, and the ids that it refused for good.
    Arrived(usize, Vec<u64>),
    /// From another layer.
    Bytes(ByteBuf),
    /// For a caller's `follow`: with its cursor, and a digest of what the links let through.
    Events(Vec<Told>, String, u32),
}

#[derive(Serialize, Deserialize)]
pub struct Told {
    /// The number of its kind, or 0 in a listing.
    pub kind: u8,
    pub at: Reading,
    pub entry: Option<Load>,
    pub matches: bool,
    pub cursor: String,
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

    /// What it may do at the site that answers.
    pub fn access(&self, from: SiteId, right: Right) -> Arc<Access> {
        // No token's name has a control character, so these request ids stay apart from local ones.
        Arc::new(self.bounds.access(format!("\x02{from}\x02{:.256}", self.caller), right))
    }
}

impl Question {
    pub fn query_mut(&mut self) -> Option<&mut Query> {
        match self {
            Question::Run(query)
            | Question::Probe(query)
            | Question::Pull(query)
            | Question::Inquire(query, _)
            | Question::Follow(query, _) => Some(query),
            _ => None,
        }
    }

    /// A question may stay open for a minute, so its size is bounded well below a frame's.
    pub fn is_too_large(&self) -> bool {
        let query = match self {
            Question::Inquire(_, foreign) if foreign.body.len() > LARGEST_BODY => return true,
            Question::Run(query)
            | Question::Probe(query)
            | Question::Pull(query)
            | Question::Inquire(query, _)
            | Question::Follow(query, _) => query,
            _ => return false,
        };
        weight(query.words.iter().chain([&query.caller])) + query.bounds.weight() + 8 * query.except.len()
            > LARGEST_QUESTION
    }

    pub fn need(&self) -> Need {
        match self {
            Question::Run(query) if query.op() != Some(Op::Purge) => Need::Read,
            Question::Inquire(..) | Question::Follow(..) => Need::Read,
            Question::Run(_) | Question::Probe(_) | Question::Pull(_) | Question::Settle => Need::Take,
            Question::Relink(_) | Question::Part => Need::Nothing,
        }
    }
}

fn weight<'a>(texts: impl Iterator<Item = &'a String>) -> usize {
    texts.map(|text| size_of::<String>() + text.len()).sum()
}

impl Spread {
    /// Whether it concerns more than the two ends of the link that it crosses from `sender`.
    pub fn goes_beyond(&self, sender: SiteId) -> bool {
        self.origin != sender || self.stops.len() > 1
    }

    pub fn is_too_large(&self) -> bool {
        let words = self.stops.iter().flat_map(|stop| &stop.asked).flat_map(|asked| &asked.words);
        self.question.is_too_large() || size_of_val(&*self.stops) + weight(words) > LARGEST_QUESTION
    }
}

impl Report {
    pub fn new(site: SiteId, answer: Result<Answer>) -> Report {
        let worth = match &answer {
            Ok(Answer::Nothing | Answer::Count(0, ..)) => Worth::Nothing,
            Ok(Answer::Entries(loads, ..)) if loads.is_empty() => Worth::Nothing,
            Ok(Answer::Events(events, ..)) if events.is_empty() => Worth::Nothing,
            Ok(_) => Worth::Found,
            Err(error) if error.code == Code::TryAgain => Worth::Nothing,
            Err(_) => Worth::Refused,
        };
        let answer = postcard::to_allocvec(&answer.map_err(Failure::from)).expect("an answer can be encoded");
        Report { site, worth, answer: answer.into() }
    }

    pub fn answer(&self) -> Result<Answer> {
        Ok(postcard::from_bytes::<Result<Answer, Failure>>(&self.answer).map_err(|_| malformed())??)
    }

    pub fn size(&self) -> usize {
        self.answer.len()
    }
}

impl Message {
    /// What the sender must be permitted on each link.
    pub fn need(&self) -> Need {
        match self {
            Message::Ask(_, question) | Message::Spread(_, Spread { question, .. }) => question.need(),
            Message::Verdicts(_) => Need::Take,
            Message::Offer(_) => Need::Give,
            _ => Need::Nothing,
        }
    }

    /// Cuts it down to what a link lets through, as the end that sends it sees that.
    pub fn confine(&mut self, Permit { bounds, allow_memory, take, .. }: &Permit) {
        match self {
            Message::Ask(_, question) | Message::Spread(_, Spread { question, .. }) => {
                if let Some(query) = question.query_mut() {
                    query.bounds.narrow(bounds);
                    query.perishable &= !allow_memory;
                }
            }
            Message::Offer(offer) => {
                offer.authority.bounds.narrow(bounds);
                offer.authority.lacks_take |= !take;
                for parcel in &mut offer.parcels {
                    parcel.load.take_if(|load| !bounds.covers(&load.0));
                    if let Purpose::Write { needs_disk, .. } = &mut parcel.purpose {
                        *needs_disk &= !allow_memory;
                    }
                }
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
