//! Flows and limits at sizes where anything quadratic, recursive or unsliced would show.

use serde_json::{Value, json};
use tupled_model::limits::Limits;
use tupled_model::time::Span;

use crate::rig::{Rig, call_of};

const MANY: usize = 5000;

/// Writes entries that each need those that `needs` names, and gives their ids.
fn write_flow(rig: &mut Rig, count: usize, needs: impl Fn(usize) -> Vec<usize>) -> Vec<String> {
    let step = |n: usize| {
        let needs: Vec<Value> = needs(n).iter().map(|need| json!({ "step": need.to_string() })).collect();
        json!({ "op": "write", "type": "job", "data": { "n": n }, "name": n.to_string(), "needs": needs })
    };
    let written = rig.run(&format!("atomic {}", Value::from_iter((0..count).map(step))));
    written.as_array().unwrap().iter().map(|one| one["id"].as_str().unwrap().to_owned()).collect()
}

fn count(rig: &mut Rig, state: &str) -> Value {
    rig.run(&format!("count job {{}} state {state}"))["count"].take()
}

fn logged(rig: &Rig) -> usize {
    rig.log.iter().map(|(_, records)| records.len()).sum()
}

#[test]
fn a_long_chain_dies_and_revives_in_slices_that_resume_after_a_crash() {
    let mut rig = Rig::new(Limits::default());
    let ids = write_flow(&mut rig, MANY, |n| n.checked_sub(1).into_iter().collect());
    let claim = rig.run("claim job {}")["claim"].take();
    rig.start(&call_of(&["fail", claim.as_str().unwrap(), "retry", "false"]).unwrap());
    assert!(rig.space.history().kept().end < MANY as u64 + 1000, "it all died under one hold of the lock");
    rig.restart(Span::ZERO, false);
    assert_eq!(count(&mut rig, "dead"), MANY);
    assert!(rig.run(&format!("show {}", ids[MANY - 1]))["error"].as_str().unwrap().contains(&ids[0]));
    rig.run(&format!("retry job {{}} id {}", ids[0]));
    assert_eq!(count(&mut rig, "blocked"), MANY - 1);
}

#[test]
fn a_fan_in_logs_the_same_for_each_parent_and_gives_every_input_once() {
    let mut rig = Rig::new(Limits::default());
    write_flow(&mut rig, MANY + 1, |n| if n == MANY { (0..MANY).collect() } else { Vec::new() });
    let before = logged(&rig);
    for (n, parent) in rig.run(&format!("claim job {{}} limit {MANY}")).as_array().unwrap().iter().enumerate() {
        rig.run(&format!("ack {} result {n}", parent["claim"].as_str().unwrap()));
    }
    assert!(logged(&rig) - before < 200 * MANY);
    rig.restart_from_checkpoint();
    let child = rig.run("take job {}");
    assert!(
        child["inputs"].as_array().unwrap().iter().map(|input| input["result"].clone()).eq((0..MANY).map(Value::from))
    );
    rig.restart_from_checkpoint();
    assert_eq!(rig.stored_keys, 1, "the inputs outlive the entry that needed them");
}

#[test]
fn a_claim_with_no_wait_finds_the_last_of_many_children_at_once() {
    let mut rig = Rig::new(Limits::default());
    write_flow(&mut rig, MANY, |n| if n == 0 { Vec::new() } else { vec![0] });
    let claim = rig.run("claim job {}")["claim"].take();
    rig.start(&call_of(&["ack", claim.as_str().unwrap()]).unwrap());
    assert_eq!(rig.run(&format!(r#"claim job {{"n":{}}}"#, MANY - 1))["data"]["n"], MANY - 1);
}

#[test]
fn held_back_entries_cost_a_claim_nothing() {
    for fair in [false, true] {
        let mut rig = Rig::new(Limits::default());
        rig.run(&format!(r#"write sys.limit {{"type":"job","by":"data.t","running":1,"fair":{fair}}} key l"#));
        let step = |n| json!({ "op": "write", "type": "job", "data": { "t": n % 100 } });
        rig.run(&format!("atomic {}", Value::from_iter((0..MANY).map(step))));
        let held = rig.run("claim job {} limit 1000 lease 1h");
        assert_eq!((held.as_array().unwrap().len(), rig.run("stats")["held_back"].take()), (100, json!(MANY - 100)));
        let (work, ticks) = (rig.space.work_done(), rig.ticks);
        for n in 0..100 {
            rig.run(&format!(r#"write job {{"t":"new{n}"}}"#));
            assert_eq!(rig.run("claim job {}")["data"]["t"], format!("new{n}"));
            rig.run(&format!("ack {}", held[n]["claim"].as_str().unwrap()));
            assert_eq!(rig.run("claim job {}")["data"]["t"], n);
            assert_eq!(rig.run("claim job {}"), Value::Null);
        }
        assert!(rig.space.work_done() - work < 1000 && rig.ticks == ticks, "{}", rig.space.work_done() - work);
    }
}

#[test]
fn a_batch_that_closes_many_gates_is_whole() {
    let mut rig = Rig::new(Limits::default());
    rig.run(r#"write sys.limit {"type":"job","by":"data.t","running":1} key l"#);
    let step = |n| json!({ "op": "write", "type": "job", "data": { "t": n % 480 } });
    rig.run(&format!("atomic {}", Value::from_iter((0..MANY).map(step))));
    assert_eq!(rig.run("claim job {} limit 1000 min 481"), Value::Null);
    assert_eq!(rig.run("claim job {} limit 1000").as_array().unwrap().len(), 480);
}

#[test]
fn a_limit_on_the_whole_type_stops_all_its_values_at_once() {
    let mut rig = Rig::new(Limits::default());
    rig.run(r#"write sys.limit {"type":"job","by":"data.n","fair":true} key each"#);
    rig.run(r#"write sys.limit {"type":"job","running":1} key whole"#);
    write_flow(&mut rig, MANY, |_| Vec::new());
    let mut work = 0;
    for n in 0..100 {
        let held = rig.run("claim job {}");
        assert_eq!((&held["data"]["n"], rig.run("claim job {}")), (&json!(n), Value::Null));
        rig.run(&format!("ack {}", held["claim"].as_str().unwrap()));
        work = if n == 0 { rig.space.work_done() } else { work };
    }
    assert!(rig.space.work_done() - work < 1000, "{}", rig.space.work_done() - work);
}

#[test]
fn a_renewal_does_not_log_the_body_the_progress_or_the_errors_again() {
    let (mut rig, large) = (Rig::new(Limits::default()), "x".repeat(10_000));
    rig.run(&format!("write job {{}} record_ttl 1s body {large}"));
    let claim = rig.run("claim job {}")["claim"].take();
    rig.run(&format!("fail {} delay 0 error {large}", claim.as_str().unwrap()));
    let claim = rig.run("claim job {}")["claim"].take();
    rig.run(&format!("fail {} delay 0 error short", claim.as_str().unwrap()));
    let claim = rig.run("claim job {}")["claim"].take();
    rig.run(&format!(r#"renew {} progress "{large}""#, claim.as_str().unwrap()));
    let before = logged(&rig);
    rig.run(&format!("renew {}", claim.as_str().unwrap()));
    rig.run(&format!("ack {}", claim.as_str().unwrap()));
    rig.advance(Span::seconds(1));
    assert!(logged(&rig) - before < 400);
    rig.restart_from_checkpoint();
    assert_eq!(rig.stored_keys, 1);
}

#[test]
fn the_oldest_records_go_first_but_none_that_was_written_with_once() {
    let mut rig = Rig::new(Limits::default());
    for options in ["key a on_conflict once", "key b", "key c"] {
        rig.run(&format!("write job {{}} record_ttl 1h {options}"));
        let claim = rig.run("claim job {}")["claim"].take();
        rig.run(&format!("ack {}", claim.as_str().unwrap()));
    }
    rig.space.shed_records(1);
    let keys = |rig: &mut Rig| {
        Value::from_iter(
            rig.run("list job {} state done")["entries"].as_array().unwrap().iter().map(|it| it["key"].clone()),
        )
    };
    assert_eq!(keys(&mut rig), json!(["a", "c"]));
    rig.space.shed_records(usize::MAX);
    assert_eq!((keys(&mut rig), rig.run("stats")["records_shed"].take()), (json!(["a"]), json!(2)));
}
