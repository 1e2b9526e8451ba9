//! Long jobs are cut into slices, and repeated work is not repeated. These count slices, never time.

use serde_json::json;
use tupled_model::error::Code;
use tupled_model::limits::Limits;
use tupled_model::time::Span;

use crate::rig::{Rig, call_of};

const MANY: usize = 20_000;

fn filled(options: &str) -> Rig {
    let mut rig = Rig::new(Limits::default());
    (0..MANY).for_each(|n| _ = rig.run(&format!(r#"write job {{"n":{n},"needs":["gpu"]}}{options}"#)));
    rig
}

#[test]
fn a_search_walks_its_misses_once_in_slices_and_never_again() {
    let searches = [
        ("", r#"{"n":-1}"#),
        ("", r#"{"n":{"$lt":0}}"#),
        ("", r#"{"needs":{"$subset":["cpu"]}}"#),
        ("", "{} order data.n"),
        (r#" to {"app":"other"}"#, r#"{} as {"app":"mine"}"#),
        (" lane one", r#"{"n":{"$ne":0}}"#),
    ];
    for (options, search) in searches {
        let mut rig = filled(options);
        for round in 0..3 {
            let (written, before) = (rig.run(r#"write job {"n":-1,"needs":["cpu"]}"#), rig.ticks);
            assert_eq!(rig.run(&format!("take job {search}"))["id"], written["id"], "{search}");
            assert_eq!(
                rig.ticks - before > 10,
                round == 0,
                "{search} took {} slices in round {round}",
                rig.ticks - before
            );
        }
    }
}

#[test]
fn the_few_claimed_entries_of_a_deep_queue_are_listed_without_walking_it() {
    let mut rig = filled("");
    let (claimed, before) = (rig.run("claim job {} order newest"), rig.ticks);
    assert_eq!(rig.run("list * {} state claimed")["entries"][0]["id"], claimed["id"]);
    assert_eq!(rig.ticks, before);
}

#[test]
fn others_are_served_during_a_long_job_and_each_unchanged_entry_is_covered_once() {
    let mut rig = filled("");
    let (purge, reply) = rig.start(&call_of(&["purge", "job", r#"{"n":{"$gte":0}}"#]).unwrap());
    assert!(reply.is_none());
    let newest = rig.start(&call_of(&["take", "job", "{}", "order", "newest"]).unwrap()).1;
    assert!(matches!(newest, Some(Ok(Some(_)))));
    rig.settle();
    assert_eq!(rig.late[&purge], Ok(Some(json!({ "count": MANY - 1 }).to_string())));
}

#[test]
fn nothing_is_handed_out_late_during_a_mass_expiry() {
    let mut rig = filled(" ttl 1s");
    let survivor = rig.run("write job {}");
    rig.now.time = rig.now.time.after(Span::seconds(1));
    assert!(rig.start(&call_of(&["write", "other", "{}"]).unwrap()).1.is_some());
    assert!(rig.space.entry_count() > MANY / 2, "the write did not wait for the whole expiry");
    let taken = rig.run("take job {} limit 10");
    assert_eq!((&taken[0]["id"], taken.get(1)), (&survivor["id"], None));
    assert_eq!(rig.space.entry_count(), 1);
}

#[test]
fn random_order_reaches_every_part_of_a_large_space() {
    let mut rig = filled("");
    let mut tenths = [0; 10];
    (0..500).for_each(|_| {
        tenths[rig.run("read job {} order random")["data"]["n"].as_u64().unwrap() as usize * 10 / MANY] += 1
    });
    assert!(tenths.iter().all(|count| *count > 20), "{tenths:?}");
}

#[test]
fn a_cursor_gives_every_event_or_is_too_old() {
    let mut rig = Rig::new(Limits { history: 4000, ..Limits::default() });
    let mut cursors = Vec::new();
    for n in 0..100 {
        cursors.push(rig.run("follow job {}")["cursor"].as_str().unwrap().to_owned());
        rig.run(&format!(r#"write job {{"n":{n}}}"#));
    }
    let oldest = rig.run("follow job {} after start")["events"][0]["entry"]["data"]["n"].as_u64().unwrap() as usize;
    assert!(oldest > 0);
    for (n, cursor) in cursors.iter().enumerate() {
        match rig.words(&["follow", "job", "{}", "after", cursor]).1.unwrap() {
            Ok(page) => assert!(n >= oldest && page.unwrap().matches("\"event\":").count() == 100 - n),
            Err(error) => assert!(n < oldest && error.code == Code::TooOld),
        }
    }
}

#[test]
fn a_follower_of_a_rare_pattern_keeps_up_with_a_busy_space() {
    let mut rig = Rig::new(Limits { history: 4000, ..Limits::default() });
    let (first, second) =
        (rig.words(&["follow", "rare", "{}", "wait", "1s"]).0, rig.words(&["follow", "rare", "{}", "wait", "1m"]).0);
    (0..1000).for_each(|_| _ = rig.run("write busy {}"));
    rig.advance(Span::seconds(1));
    let empty: serde_json::Value = serde_json::from_str(rig.late[&first].as_ref().unwrap().as_ref().unwrap()).unwrap();
    rig.run("write rare {}");
    assert!(rig.late[&second].as_ref().unwrap().as_ref().unwrap().contains("written"));
    assert_eq!(
        rig.run(&format!("follow rare {{}} after {}", empty["cursor"].as_str().unwrap()))["events"][0]["event"],
        "written"
    );
}

#[test]
fn ids_and_fences_rise_through_a_drop_a_restart_and_a_restore() {
    let mut rig = Rig::new(Limits::default());
    let (mut ids, mut fences) = (Vec::new(), Vec::new());
    let upsets: [fn(&mut Rig); 4] = [
        |rig| _ = rig.run("drop"),
        |rig| rig.restart(Span::ZERO, false),
        |rig: &mut Rig| rig.restore(Span::ZERO),
        |rig| rig.restart(Span::ZERO, true),
    ];
    for upset in upsets.iter().cycle().take(9) {
        let txn = rig.run("begin")["txn"].as_str().unwrap().to_owned();
        ids.push(rig.run("write job {}")["id"].to_string());
        fences.push(rig.run("claim job {}")["fence"].as_u64().unwrap());
        ids.push(rig.run(&format!("write job {{}} txn {txn}"))["id"].to_string());
        upset(&mut rig);
    }
    assert!(ids.is_sorted_by(|a, b| a < b) && fences.is_sorted_by(|a, b| a < b), "{ids:?} {fences:?}");
    assert!(fences[8] < 1 << 53);
}

#[test]
fn ids_that_a_rule_consumed_are_not_issued_again_after_a_restart() {
    let mut rig = Rig::new(Limits::default());
    rig.run(r#"write sys.rule {"type":"noise","consume":true} key swallow"#);
    let last = (0..3000).map(|_| rig.run("write noise {}")["id"].take()).fold(json!(null), |_, id| id);
    rig.restart(Span::ZERO, false);
    assert!(rig.run("write job {}")["id"].as_str().unwrap() > last.as_str().unwrap());
}

#[test]
fn two_callers_of_one_reader_both_finish_a_long_search() {
    let mut rig = filled("");
    let callers = [r#"{"instance":"a"}"#, r#"{"instance":"b"}"#]
        .map(|identity| rig.start(&call_of(&["read", "job", r#"{"n":-1}"#, "reader", "r", "as", identity]).unwrap()).0);
    (0..MANY / 10).for_each(|_| rig.space.tick(rig.now));
    assert!(
        rig.space
            .replies()
            .map(|(caller, reply)| (caller, reply.unwrap().is_none()))
            .eq(callers.map(|caller| (caller, true)))
    );
}

#[test]
fn neither_reading_nor_draining_under_request_ids_makes_a_space_much_heavier() {
    let mut rig = Rig::new(Limits { history: 0, ..Limits::default() });
    (0..200).for_each(|n| _ = rig.run(&format!(r#"write job {{"n":{n},"s":"{n}{}"}}"#, "x".repeat(10_000))));
    let full = rig.space.weight();
    (0..64).for_each(|n| _ = rig.run(&format!(r#"read job {{"n":{{"$gte":{n}}}}} order data.s request_id ~r{n}.1"#)));
    assert!((full + full / 10..full * 5 / 2).contains(&rig.space.weight()), "views are counted, and bounded");
    (0..200).for_each(|n| _ = rig.run(&format!("take job {{}} request_id t{n}")));
    assert!(rig.space.weight() < full + full / 10);
}

#[test]
fn a_batch_from_many_types_or_many_slices_comes_in_order() {
    for types in [1, 500] {
        let mut rig = Rig::new(Limits::default());
        (0..MANY).for_each(|n| _ = rig.run(&format!(r#"write job.t{} {{"n":{n},"odd":{}}}"#, n % types, n % 2)));
        let taken = rig.run(r#"take job {"odd":{"$gt":0}} limit 3000"#);
        let numbers = taken.as_array().unwrap().iter().map(|entry| entry["data"]["n"].as_u64().unwrap());
        assert!(numbers.eq((1..6000).step_by(2)), "{types} types");
    }
}
