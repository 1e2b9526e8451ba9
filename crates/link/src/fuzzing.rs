//! Plays a neighbour for the fuzzer, which could not get past the greeting or guess a site's id.

use tupled_model::access::Access;
use tupled_model::entry::Entry;
use tupled_model::time::{Now, Time};
use tupled_model::token::Id;
use tupled_net::frames::Frames;

use crate::advert::{Edge, Update};
use crate::bookmark::Bookmark;
use crate::clocks::{Reading, Since};
use crate::handoff::parcel::{Offer, Parcel, Purpose, Verdict};
use crate::layer::Links;
use crate::metadata::SiteId;
use crate::permit::{Bounds, Permit};
use crate::tree;
use crate::wire::{
    Answer, Card, Envelope, Foreign, Frame, Message, Query, Question, Report, SILENCE, Spread, Timing, Wish,
};

const NEIGHBOUR: SiteId = SiteId(7);
const SESSION: u64 = 1;

/// Sends the frames that `input` holds, one after another and without their lengths.
pub async fn hear(links: &Links, space: &str, mut input: &[u8]) {
    let site = links.open(space).expect("the space can be linked");
    let (ours, theirs) = tokio::io::duplex(1 << 20);
    let mut ours = Frames::new(Box::new(ours), 0, SILENCE);
    links.admit(space, Access::full().clone()).expect("an admin may link")(
        Box::new(theirs),
        std::future::pending::<()>(),
    );
    let card = Card { id: NEIGHBOUR, name: "neighbour".into(), keeps_data: true };
    let hello = Frame::Hello { card, link: "l".into(), session: SESSION, share: None, allow_memory: false };
    let greeting = [hello, Frame::Ready(Default::default())];
    let rest = std::iter::from_fn(|| {
        let (mut frame, rest) = postcard::take_from_bytes(input).ok()?;
        input = rest;
        if let Frame::Routed(envelope) = &mut frame {
            envelope.to = site.id();
            if let Message::Spread(_, spread) = &mut envelope.message {
                spread.stops.iter_mut().take(1).flat_map(|own| &mut own.asked).for_each(|own| own.site = site.id());
            }
        }
        Some(frame)
    });
    for frame in greeting.into_iter().chain(rest).take(100) {
        _ = ours.writer.send(&frame.encode()).await;
        // A frame passes from the connection's task to an answer's, and then to the courier's.
        for _ in 0..4 {
            tokio::task::yield_now().await;
        }
    }
}

/// A cursor for linked spaces reads back from its own spelling.
pub fn read_cursor(text: &str) {
    if let Ok(spelled) = Bookmark::parse(text).map(|bookmark| bookmark.spelled()) {
        assert_eq!(Bookmark::parse(&spelled).map(|again| again.spelled()).ok(), Some(spelled));
    }
}

pub fn sample_cursor() -> String {
    let mut bookmark = Bookmark { lists: true, owes_synced: false, since: Some(Reading(5)), places: [].into() };
    bookmark.place(NEIGHBOUR, "neighbour").cursor = Some("f1-2-3-4".into());
    bookmark.spelled()
}

/// Conversations with every kind of message.
pub fn samples() -> Vec<Vec<u8>> {
    let routed =
        |message| Frame::Routed(Envelope { from: NEIGHBOUR, to: SiteId(0), route: vec![SESSION], hop: 0, message });
    let ask = |question| routed(Message::Ask(1, question));
    let query = |words: &str| Query {
        words: words.split(' ').map(Into::into).collect(),
        caller: "c".into(),
        bounds: Bounds { types: Some(vec!["job".into()]), ..Bounds::default() },
        except: vec![3],
        perishable: false,
    };
    let mut entry = Entry::plain(Id(1), "job", r#"{"n":1}"#, Time(5));
    entry.status_mut().priority = 1;
    let parcel = |number, purpose| Parcel {
        number,
        after: 0,
        purpose,
        leads: number == 1,
        authority: None,
        id: 9,
        load: Some(Parcel::load(&entry, NEIGHBOUR, Now::default())),
    };
    let parcels =
        vec![parcel(1, Purpose::Forward { replace: true }), parcel(2, Purpose::Search(1)), parcel(3, Purpose::Leave)];
    let edge = Edge { peer: SiteId(8), permit: Permit::of(Access::full(), None, false) };
    let whole =
        Update { site: NEIGHBOUR, version: 1, name: "n".into(), up: vec![(2, edge.into())], ..Update::default() };
    let lost = vec![(None, "m".into())];
    let change = Update { site: NEIGHBOUR, base: Some(1), version: 2, down: vec![2], lost, ..Update::default() };
    let wish = Wish { site: SiteId(8), url: "tupled://a/b".into(), name: "w".into(), share: None, inherit: true };
    let spread = |question| {
        let stops = tree::join([(SiteId(0), vec![SESSION]), (SiteId(8), vec![SESSION, 2])]);
        let timing = Timing { hold: SILENCE, step: SILENCE / 2, eager: true };
        routed(Message::Spread(1, Spread { origin: NEIGHBOUR, question, stops, timing }))
    };
    let report = Report::new(NEIGHBOUR, Ok(Answer::Nothing));
    let foreign = Foreign { body: vec![1].into(), patience: SILENCE, most_bytes: 100 };
    let conversations = [
        vec![
            Frame::Ping(1),
            Frame::Pong(1),
            Frame::News([whole.encode(), change.encode()].concat().into()),
            Frame::Gaps([SiteId(8)].into()),
            Frame::Bye,
        ],
        vec![
            routed(Message::Offer(Offer { floor: 1, sent_at: Reading(5), parcels, authority: Default::default() })),
            ask(Question::Run(query("list main job {} limit 2"))),
        ],
        vec![ask(Question::Probe(query("read main job {} wait 1s"))), routed(Message::Forget(1))],
        vec![ask(Question::Pull(query("read main job {}"))), routed(Message::Verdicts(vec![(1, Verdict::Accepted)]))],
        vec![routed(Message::Answer(1, Ok(Answer::Count(1, Vec::new(), None)))), ask(Question::Settle)],
        vec![ask(Question::Relink(wish)), ask(Question::Part)],
        vec![spread(Question::Run(query("count main job {}"))), routed(Message::Reports(1, vec![report]))],
        vec![spread(Question::Follow(
            query("follow main job {} cursors true"),
            Some(Since { then: Reading(4), sent: Reading(5) }),
        ))],
        vec![spread(Question::Inquire(query("topic"), foreign))],
    ];
    let encode = |frames: Vec<Frame>| frames.iter().flat_map(Frame::encode).collect();
    conversations.map(encode).into()
}
