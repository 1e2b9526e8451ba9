//! Batches for another node, and what a recall says of them.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use tupled_hub::{BatchId, Config, Hub};
use tupled_model::access::Access;
use tupled_model::call::Call;
use tupled_model::operation::Op;

const BATCH: [&str; 5] = ["count a job {}", "write b job []", "take a job {}", "write a job []", "write a job 7"];

fn run(hub: &Hub, commands: &[&str], counter: u64, is_recall: bool) -> Vec<String> {
    let calls = commands.iter().map(|command| {
        let mut words = command.split(' ').map(str::as_bytes);
        Call::from_words(Op::from_name(words.next().unwrap()).unwrap(), words).unwrap()
    });
    let (calls, id) = (Vec::from_iter(calls), Some(BatchId { slot: "~s", counter, is_recall }));
    let polled = pin!(hub.call_in_order(&calls, Access::full(), id)).poll(&mut Context::from_waker(Waker::noop()));
    let Poll::Ready(transcript) = polled else { panic!("a hub in memory answers at once") };
    let text = |json: Option<Vec<u8>>| String::from_utf8(json.unwrap_or_default()).unwrap();
    transcript.unwrap().replies().map(|reply| reply.map_or_else(|error| error.code.name().into(), text)).collect()
}

#[test]
fn a_recall_gives_the_first_replies_even_those_of_reads_and_refusals() {
    let hub = Hub::in_memory(Config::default());
    let first = run(&hub, &BATCH, 1, false);
    assert_eq!([&first[0], &first[2], &first[4]], [r#"{"count":0}"#, "", "INVALID"]);
    assert_eq!(run(&hub, &BATCH, 1, true), first);
    assert_eq!(run(&hub, &["count a job {}", "count b job {}"], 2, false), [r#"{"count":1}"#; 2]);
}

#[test]
fn a_batch_that_arrives_after_its_recall_does_not_run() {
    let hub = Hub::in_memory(Config::default());
    assert!(run(&hub, &BATCH, 1, true).is_empty());
    assert!(run(&hub, &BATCH, 1, false).is_empty());
    assert_eq!(run(&hub, &BATCH, 2, false)[0], r#"{"count":0}"#);
    assert!(run(&hub, &BATCH, 1, false).is_empty());
}
