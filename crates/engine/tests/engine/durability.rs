//! What a space must still know after each kind of restart, besides its entries.

use tupled_engine::{CallerId, Shares, Space, Tapped};
use tupled_model::access::Access;
use tupled_model::codec::put_number;
use tupled_model::error::Code;
use tupled_model::limits::Limits;
use tupled_model::log_record::{Action, LogRecord};
use tupled_model::parse::Parser;
use tupled_model::time::Span;
use tupled_model::token::Id;

use crate::rig::{Rig, call_of};

type Step = fn(&mut Rig);

const FROM_LOG: Step = |rig| rig.restart(Span::ZERO, false);
const FROM_CHECKPOINT: Step = Rig::restart_from_checkpoint;
const FROM_SNAPSHOT: Step = |rig| rig.restore(Span::ZERO);

fn rig() -> Rig {
    Rig::new(Limits::default())
}

fn member(rig: &mut Rig, command: &str, name: &str) -> String {
    rig.run(command)[name].as_str().unwrap().to_owned()
}

#[test]
fn a_layers_metadata_comes_back_as_it_was_left() {
    for restart in [FROM_LOG, FROM_CHECKPOINT, FROM_SNAPSHOT] {
        let mut rig = rig();
        for (number, value) in [(1, Some("old")), (2, Some("gone")), (1, Some("new")), (2, None), (1 << 59, Some(""))] {
            rig.space.set_metadata(number, value.map(str::as_bytes));
            rig.tick();
        }
        restart(&mut rig);
        assert_eq!(Vec::from_iter(rig.space.metadata_in(..)), [(1, &b"new"[..]), (1 << 59, b"")]);
    }
}

#[test]
fn metadata_weighs_its_size_until_it_is_removed() {
    let mut space = Space::new("main", Limits::default(), rig().now, 1, false, Shares::default());
    let empty = space.weight();
    for size in [10_000, 1000] {
        space.set_metadata(1, Some(&vec![0; size]));
        assert!((size..size + 100).contains(&(space.weight() - empty)));
    }
    space.set_metadata(1, None);
    assert_eq!(space.weight(), empty);
}

#[test]
fn the_clock_is_stored_on_request_though_nothing_has_changed() {
    let mut rig = rig();
    rig.run("write job {}");
    rig.now.time = rig.now.time.after(Span(500));
    assert!(rig.space.flush(|_| ()).is_none());
    rig.space.store_clock(rig.now);
    assert_eq!(rig.space.flush(|chunk| chunk.now.time), Some(rig.now.time));
}

#[test]
fn fences_and_cursors_go_on_from_where_they_were() {
    for restart in [FROM_LOG, FROM_CHECKPOINT] {
        let mut rig = rig();
        (0..3).for_each(|_| _ = rig.run("write job {}"));
        let fences = [(); 2].map(|()| rig.run("claim job {}")["fence"].as_u64());
        let cursor = member(&mut rig, "follow job {}", "cursor");
        rig.run("claim job {}");
        let later = member(&mut rig, "follow job {}", "cursor");
        restart(&mut rig);
        assert_ne!(cursor, later);
        assert_eq!(member(&mut rig, "follow job {}", "cursor"), later);
        rig.run("write job {}");
        assert_eq!(rig.run("claim job {}")["fence"].as_u64(), fences[1].map(|fence| fence + 2));
    }
}

#[test]
fn ids_and_fences_rise_even_if_every_record_of_them_is_lost() {
    let mut rig = rig();
    let next = |rig: &mut Rig| {
        let id = Id::parse(&member(rig, "write job {}", "id"));
        (id, rig.run("claim job {}")["fence"].as_u64().unwrap())
    };
    let last = (0..9000).map(|_| next(&mut rig)).last().unwrap();
    rig.log.clear();
    rig.restart(Span(10), true);
    let first = next(&mut rig);
    assert!(first.0 > last.0 && first.1 > last.1, "{first:?} follows {last:?}");
}

#[test]
fn a_counter_that_no_space_could_have_reached_is_damage() {
    for (counters, is_sound) in [([1, 1], true), ([1 << 60, 1], false), ([1, 1 << 60], false), ([1 << 60; 2], false)] {
        let mut value = Vec::new();
        counters.into_iter().for_each(|number| put_number(&mut value, number));
        assert_eq!(rig().space.restore(LogRecord { action: Action::Patch, key: 0, value: &value }).is_ok(), is_sound);
    }
}

#[test]
fn a_space_is_forgotten_only_once_it_holds_nothing() {
    let holdings: [Step; 7] = [
        |rig| _ = rig.run("write job {}"),
        |rig| _ = rig.run("begin"),
        |rig| _ = rig.words(&["take", "job", "{}", "wait", "1m"]),
        |rig| _ = (rig.run("write job {}"), rig.run("take job {} request_id 1")),
        |rig| rig.space.set_metadata(1, Some(b"kept")),
        |rig| rig.space.read_only = Some("it is a copy".into()),
        |rig| rig.space.tap("job"),
    ];
    for (case, hold) in holdings.into_iter().enumerate() {
        let mut rig = rig();
        assert!(rig.space.is_blank());
        hold(&mut rig);
        rig.space.forget_if_emptied();
        assert!(!rig.space.is_blank(), "{case}");
        assert!(case != 0 || rig.space.entry_count() == 1);
        assert!(case != 4 || rig.space.metadata(1).is_some());
    }

    let mut rig = rig();
    let cursor = member(&mut rig, "follow job {}", "cursor");
    _ = (rig.run("write job {}"), rig.run("take job {}"));
    assert!(!rig.space.is_blank());
    rig.space.forget_if_emptied();
    assert!(rig.words(&["follow", "job", "{}", "after", &cursor]).1.unwrap().is_err());
}

#[test]
fn a_space_is_blank_again_when_all_that_it_stored_has_been_cleared() {
    let mut rig = rig();
    for value in [Some(&b"brief"[..]), None] {
        rig.space.set_metadata(1, value);
    }
    assert!(!rig.space.is_blank());
    rig.tick();
    FROM_LOG(&mut rig);
    assert!(!rig.space.is_blank());
    rig.advance(Span::seconds(3600));
    assert!(rig.space.is_blank());
}

#[test]
fn a_space_with_no_journal_makes_no_records_even_after_a_drop() {
    let mut rig = rig();
    rig.space = Space::new("main", Limits::default(), rig.now, 1, false, Shares::default());
    _ = (rig.run("drop"), rig.run("write job {}"));
    assert!(rig.log.is_empty());
}

#[test]
fn a_claim_ends_on_time_though_no_timer_has_run() {
    for is_in_transaction in [false, true] {
        let mut rig = rig();
        rig.run("write job {}");
        let (claim, txn) = (member(&mut rig, "claim job {} lease 1s", "claim"), member(&mut rig, "begin", "txn"));
        if is_in_transaction {
            rig.run(&format!("ack {claim} txn {txn}"));
        }
        rig.now.time = rig.now.time.after(Span::seconds(1));
        let (_, reply) = rig.words(&if is_in_transaction { ["commit", &txn] } else { ["ack", &claim] });
        assert_eq!(reply.unwrap().unwrap_err().code, Code::Lost);
    }
}

#[test]
fn a_layer_hears_that_its_space_was_dropped() {
    let (mut rig, mut heard) = (rig(), Vec::new());
    rig.space.tap("job");
    rig.run("write job {}");
    rig.run("drop");
    rig.space.take_tapped(&mut heard);
    assert!(matches!(heard[..], [Tapped::Dropped]));
}

/// The journal keeps as much log as the history needs, and judges that by the chunks' weights.
#[test]
fn a_small_record_weighs_as_much_as_the_event_that_it_adds() {
    let mut rig = rig();
    rig.run(&format!(r#"write job ["{}"]"#, "x".repeat(10_000)));
    let take = Parser::new(Limits::default()).parse(&call_of(&["take", "job", "{}"]).unwrap(), Access::full());
    rig.space.handle(rig.now, CallerId(100), take.unwrap()).unwrap();
    let (length, weight) = rig.space.flush(|chunk| (chunk.records.len(), chunk.weight)).unwrap();
    assert!(length < 100 && (10_000..11_000).contains(&weight), "{length} bytes weigh {weight}");
}
