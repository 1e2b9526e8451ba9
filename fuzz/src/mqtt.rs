//! Whatever an MQTT client sends is refused in a whole packet, or else reaches a subscriber and the disk unchanged.

use tupled_model::codec::Decoder;
use tupled_model::time::Time;
use tupled_model::topic::{check_filter, includes, overlap};

use crate::borrowed::broker::message::Message;
use crate::borrowed::broker::tree::Tree;
use crate::borrowed::broker::wire::{self, Connect, Dialect, Envelope, Frame, Inbound, Refusal};

const LARGEST: usize = 1 << 20;

pub fn run(mut input: &[u8]) {
    let mut dialect = Dialect::default();
    if let Err(refusal) = converse(&mut input, &mut dialect) {
        let mut packets = Vec::new();
        wire::write_connack(&mut packets, Err(&refusal), dialect);
        wire::write_disconnect(&mut packets, &refusal, dialect);
        let mut packets = &packets[..];
        while !packets.is_empty() {
            Frame::take(&mut packets, LARGEST).unwrap().expect("a refusal is a whole packet");
        }
    }
}

fn converse(input: &mut &[u8], dialect: &mut Dialect) -> Result<(), Refusal> {
    let Some(first) = next_frame(input)? else { return Ok(()) };
    Connect::read(first, dialect)?.will.iter().for_each(|will| pass_on(&will.message));
    let (mut tree, mut filters) = (Tree::new(), Vec::<String>::new());
    while let Some(frame) = next_frame(input)? {
        match Inbound::read(frame, *dialect)? {
            Inbound::Publish(publish) if !publish.message.topic.is_empty() => {
                pass_on(&publish.message);
                check_matching(&tree, &filters, &publish.message.topic);
            }
            Inbound::Subscribe(_, requests) => {
                for request in requests.into_iter().filter(|request| check_filter(&request.filter).is_ok()) {
                    tree.insert(&request.filter, filters.len(), ());
                    filters.push(request.filter);
                }
            }
            Inbound::Unsubscribe(_, names) => {
                while let Some(last) = filters.pop_if(|last| names.contains(last)) {
                    tree.remove(&last, filters.len());
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// A packet of which only a part has arrived is waited for.
fn next_frame<'a>(input: &mut &'a [u8]) -> Result<Option<Frame<'a>>, Refusal> {
    let before = *input;
    let frame = Frame::take(input, LARGEST)?;
    for length in (0..before.len() - input.len()).take(6) {
        assert!(Frame::take(&mut &before[..length], LARGEST).unwrap().is_none());
    }
    Ok(frame)
}

fn pass_on(message: &Message) {
    let dialect = Dialect { level: 5, ..Dialect::default() };
    let envelope = Envelope { qos: message.qos, retain: message.retain, id: 1, ..Envelope::default() };
    let (mut packet, mut stored) = (Vec::new(), Vec::new());
    wire::write_publish_head(&mut packet, message, envelope, dialect, Time(0));
    packet.extend_from_slice(&message.payload);
    let frame = Frame::take(&mut &packet[..], packet.len()).unwrap().expect("the packet is whole");
    let Inbound::Publish(heard) = Inbound::read(frame, dialect).unwrap() else { panic!("it is not a PUBLISH") };
    message.encode(&mut stored);
    let shown = |it: &Message| {
        let properties = it.forwarded.as_ref().map(|forwarded| forwarded.properties.clone());
        (it.topic.clone(), it.payload.clone(), it.qos, it.retain, it.lifetime, properties)
    };
    for copy in [heard.message, Message::decode(&mut Decoder(&stored)).unwrap()] {
        assert_eq!(shown(&copy), shown(message));
    }
}

fn check_matching(tree: &Tree<usize, ()>, filters: &[String], topic: &str) {
    let mut found = Vec::new();
    tree.find(topic, &mut found);
    let scanned = (0..filters.len()).filter(|key| includes(&filters[*key], topic));
    assert_eq!(found, Vec::from_iter(scanned.map(|key| (key, ()))));
    for one in found.iter().take(8).map(|(key, ())| &filters[*key]) {
        for other in filters.iter().take(8) {
            assert!(overlap(one, other) || !includes(other, topic), "{one} and {other} both match {topic}");
            assert!(includes(other, topic) || !includes(other, one), "{other} includes {one}, but not {topic}");
        }
    }
}

pub fn samples() -> Vec<Vec<u8>> {
    let five: &[(u8, &[u8])] = &[
        (0x10, b"\0\x04MQTT\x05\x4e\0\x3c\x05\x11\0\0\0\x09\0\x01i\x05\x18\0\0\0\x01\0\x01w\0\x01x\0\x01p"),
        (0x82, b"\0\x02\x02\x0b\x07\0\x03a/#\x2d\0\x03+/b\x01\0\x04$s/+\0"),
        (0x33, b"\0\x03a/b\0\x01\x0e\x23\0\x01\x26\0\x01k\0\x01v\x09\0\x01c{}"),
        (0x30, b"\0\x04$s/b\x0f\x01\x01\x02\0\0\0\x09\x03\0\x01t\x08\0\x01r"),
        (0xa2, b"\0\x03\0\0\x04$s/+"),
        (0x62, b"\0\x01\x92\x04\x1f\0\x01r"),
        (0xe0, b"\x04\x05\x11\0\0\0\0"),
    ];
    let rest: &[(u8, &[u8])] =
        &[(0x82, b"\0\x01\0\x01#\x02"), (0x34, b"\0\x01/\0\x01x"), (0x40, b"\0\x01"), (0xc0, b"")];
    let four = [&[(0x10, &b"\0\x04MQTT\x04\xc2\0\x3c\0\x01i\0\x01u\0\x01p"[..])], rest].concat();
    let bridge = [&[(0x10, &b"\0\x06MQIsdp\x83\x24\0\0\0\x01i\0\x01w\0\0"[..])], rest].concat();
    let framed = |(first, body): &(u8, &[u8])| [&[*first, body.len() as u8], *body].concat();
    [five, &four, &bridge].map(|packets| packets.iter().flat_map(framed).collect()).into()
}
