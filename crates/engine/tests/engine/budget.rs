//! No request does much work under the lock at once, whatever it meets. These count units of work, never time.

use serde_json::json;
use tupled_model::limits::Limits;
use tupled_model::time::Span;

use crate::rig::{Rig, call_of};

/// The most work that any one step of the space takes to answer, and the reply.
fn longest_hold(rig: &mut Rig, words: &[&str]) -> (usize, Option<String>) {
    let mut before = rig.space.work_done();
    let (caller, mut reply) = rig.start(&call_of(words).unwrap());
    let mut longest = 0;
    loop {
        longest = longest.max(rig.space.work_done() - std::mem::replace(&mut before, rig.space.work_done()));
        match reply {
            Some(reply) => return (longest, reply.unwrap()),
            None => rig.tick(),
        }
        reply = rig.late.remove(&caller);
    }
}

fn work_of(rig: &mut Rig, act: impl FnOnce(&mut Rig)) -> usize {
    let before = rig.space.work_done();
    act(rig);
    rig.space.work_done() - before
}

#[test]
fn a_miss_across_many_subtypes_is_sliced_and_not_repeated() {
    let mut rig = Rig::new(Limits::default());
    (0..10_000).for_each(|n| _ = rig.run(&format!(r#"write job.t{} {{"n":{n}}}"#, n % 2500)));
    let miss = ["take", "job", r#"{"n":{"$lt":0}}"#];
    assert!(matches!(longest_hold(&mut rig, &miss), (..1000, None)));
    assert!(work_of(&mut rig, |rig| _ = rig.words(&miss)) < 10);
    rig.run(r#"write job.new {"n":-1}"#);
    assert_eq!(rig.run(&miss.join(" "))["type"], "job.new");
    assert!((0..100).all(|n| rig.run("take job {}")["data"]["n"] == n));
    assert_eq!(rig.run(r#"count job {"n":{"$gte":0}}"#)["count"], 9900);
}

#[test]
fn a_huge_entry_meets_a_huge_pattern_away_from_the_lock() {
    let mut rig = Rig::new(Limits::default());
    let wide: serde_json::Map<_, _> = (0..3000).map(|n| (format!("f{n}"), json!(1))).collect();
    let data = json!(wide).to_string();
    let pattern =
        json!({ "$or": (0..400).rev().map(|n| json!({ format!("f{n}"): n + 1 })).collect::<Vec<_>>() }).to_string();
    let (waiter, _) = rig.words(&["read", "job", &pattern, "wait", "1m"]);
    let follower = rig.run("follow job {}")["cursor"].as_str().unwrap().to_owned();
    assert!(longest_hold(&mut rig, &["write", "job", &data]).0 < 100);
    rig.settle();
    assert!(matches!(rig.late[&waiter], Ok(Some(_))));
    rig.run(&format!(r#"write sys.type {{"pattern":{pattern}}} key declared"#));
    for words in [
        &["count", "job", &pattern][..],
        &["explain", "job", &pattern],
        &["follow", "job", &pattern, "after", &follower],
        &["read", "job", &pattern, "reader", "r"],
        &["write", "declared", &data],
        &["take", "job", &pattern],
    ] {
        let (longest, reply) = longest_hold(&mut rig, words);
        assert!(longest < 100 && reply.is_some(), "{} took {longest}", words[0]);
    }
    assert!(rig.slow_matches > 0);
}

#[test]
fn a_take_with_no_wait_cannot_miss_an_entry_among_thousands_that_fall_due_together() {
    let mut rig = Rig::new(Limits::default());
    (0..5000).for_each(|n| _ = rig.run(&format!(r#"write job {{"n":{n}}} delay 1s"#)));
    rig.now.time = rig.now.time.after(Span::seconds(1));
    assert_eq!(rig.run(r#"take job {"n":4999}"#)["data"]["n"], 4999);
}

#[test]
fn steps_in_a_transaction_cost_the_same_however_many_came_before() {
    for mode in ["locking", "optimistic"] {
        let mut rig = Rig::new(Limits::default());
        (0..1000).for_each(|n| _ = rig.run(&format!(r#"write job {{"n":{n}}} key {n}"#)));
        let txn = rig.run(&format!("begin mode {mode}"))["txn"].as_str().unwrap().to_owned();
        let work = work_of(&mut rig, |rig| {
            for n in 0..1000 {
                assert_eq!(rig.run(&format!("take job {{}} txn {txn}"))["data"]["n"], n);
                rig.run(&format!(r#"write job {{"n":{}}} key {n} txn {txn}"#, n + 1000));
            }
        });
        assert!(work < 10_000, "{mode} took {work}");
        assert_eq!(rig.run(&format!("take job {{}} txn {txn}"))["data"]["n"], 1000);
        rig.run(&format!("commit {txn}"));
        assert_eq!(rig.run("count job {}")["count"], 999);
    }
}

#[test]
fn each_of_many_waiters_for_a_range_gets_its_own_entry() {
    let mut rig = Rig::new(Limits::default());
    let bounds =
        [json!(-1e300), json!(-2.5), json!(0), json!(9007199254740992u64), json!(9007199254740993u64), json!(1e300)];
    let words = ["", "aaaaaaaaa", "aaaaaaaab", "b", "é"].map(|word| json!(word));
    for range in bounds.windows(2).chain(words.windows(2)) {
        rig.words(&["take", "job", &json!({ "n": { "$gte": range[0], "$lt": range[1] } }).to_string(), "wait", "1m"]);
    }
    for low in bounds[..5].iter().chain(&words[..4]) {
        rig.run(&format!(r#"write job {{"n":{low}}}"#));
        assert_eq!((std::mem::take(&mut rig.late).len(), rig.space.entry_count()), (1, 0), "{low}");
    }
}
