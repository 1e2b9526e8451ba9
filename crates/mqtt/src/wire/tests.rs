use super::*;

/// A CONNECT of version 5 with properties, a will and a password, and then one of each other packet.
fn conversation() -> Vec<u8> {
    let packets: [(u8, &[u8]); 7] = [
        (0x10, b"\0\x04MQTT\x05\x4e\0\x3c\x08\x11\0\0\0\x09\x21\0\x05\0\x02id\x05\x18\0\0\0\x01\0\x01w\0\x01x\0\x01p"),
        (0x32, b"\0\x03a/b\0\x01\x0e\x23\0\x01\x26\0\x01k\0\x01v\x09\0\x01chello"),
        (0x82, b"\0\x02\x02\x0b\x07\0\x03a/#\x2d"),
        (0xa2, b"\0\x03\0\0\x03a/#"),
        (0x50, b"\0\x01\x80\x04\x1f\0\x01r"),
        (0xc0, b""),
        (0xe0, b"\x04\x05\x11\0\0\0\0"),
    ];
    packets.iter().flat_map(|(first, body)| [&[*first, body.len() as u8], *body].concat()).collect()
}

fn count_sound(mut bytes: &[u8]) -> usize {
    let (mut dialect, mut count) = (Dialect::default(), 0);
    while let Ok(Some(frame)) = Frame::take(&mut bytes, 1 << 20)
        && if count == 0 { Connect::read(frame, &mut dialect).is_ok() } else { Inbound::read(frame, dialect).is_ok() }
    {
        count += 1;
    }
    count
}

#[test]
fn damaged_packets_are_refused_and_never_panic() {
    let (whole, mut random, mut refused) = (conversation(), fastrand::Rng::with_seed(1), 0);
    assert_eq!(count_sound(&whole), 7);
    for length in 0..whole.len() {
        assert!(count_sound(&whole[..length]) < 7);
    }
    for _ in 0..20_000 {
        let mut bytes = whole.clone();
        for _ in 0..random.usize(1..4) {
            bytes[random.usize(..whole.len())] = [0, 0xff, random.u8(..), random.u8(..0x30)][random.usize(..4)];
        }
        refused += usize::from(count_sound(&bytes) < 7);
    }
    assert!(refused > 10_000, "{refused}");
}
