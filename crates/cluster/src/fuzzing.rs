//! The messages between nodes, for the fuzzer.

use std::collections::{BTreeMap, BTreeSet};

use openraft::EntryPayload;
use openraft::raft::AppendEntriesRequest;
use tupled_model::access::Access;
use tupled_model::call::Call;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use crate::peer::{Answer, Question, Standing};
use crate::types::{Batch, Entry, LeaderId, LogId, Membership, Place, Vote};
use crate::uplink::message::{Down, Up, decode_access, decode_call, encode_access, encode_call};
use crate::wire::Wire;

/// Reads the input as each kind of message.
pub fn decode(input: &[u8]) {
    round_trip::<Question>(input);
    round_trip::<Answer>(input);
    round_trip::<Down>(input);
    match round_trip(input) {
        Some(Up::Access(json)) => drop(decode_access(&json)),
        Some(Up::Run(_, call)) => {
            if let Ok(call) = decode_call(&call).map(|call| encode_call(&call)) {
                assert_eq!(decode_call(&call).map(|again| encode_call(&again)).as_ref(), Ok(&call));
            }
        }
        _ => {}
    }
}

fn round_trip<T: Wire>(input: &[u8]) -> Option<T> {
    let message = T::decode(input).ok()?;
    let encoded = message.encode();
    assert_eq!(T::decode(&encoded).map(|again| again.encode()), Ok(encoded));
    Some(message)
}

pub fn samples() -> Vec<Vec<u8>> {
    let leader_id = LeaderId { term: 2, node_id: 1 };
    let log_id = LogId { leader_id, index: 5 };
    let members = vec![(1, "one:1".to_owned()), (2, "two:2".to_owned())];
    let membership = Membership::new(vec![BTreeSet::from([1, 2])], BTreeMap::from_iter(members.clone()));
    let payloads = [
        EntryPayload::Blank,
        EntryPayload::Normal(Batch { place: Place { epoch: 1, sequence: 2 }, chunks: "chunks".into() }),
        EntryPayload::Membership(membership.expect("each voter has an address")),
    ];
    let append = AppendEntriesRequest {
        vote: Vote { leader_id, committed: true },
        prev_log_id: Some(log_id),
        leader_commit: None,
        entries: payloads.map(|payload| Entry { log_id, payload }).into(),
    };
    let standing = Standing {
        node: 1,
        cluster: Some(3),
        is_seed: false,
        list: vec!["one:1".into()],
        members,
        leads: true,
        run: 4,
        is_outdated: false,
    };
    let call = Call::new(Op::Take, "main").with(Param::Type, "job").with(Param::Wait, "1s");
    vec![
        Question::Append(append, true, vec![(1, 6)]).encode(),
        Answer::Standing(standing).encode(),
        Up::Access(encode_access(Access::full())).encode(),
        Up::Run(1, encode_call(&call).into()).encode(),
    ]
}
