//! A remembered request refers to an entry's stored text, and gives its first result whatever becomes of the entry.

use fastrand::Rng;
use tupled_model::limits::Limits;
use tupled_model::time::Span;

use crate::rig::Rig;

#[test]
fn a_request_id_neither_logs_nor_keeps_an_entry_again() {
    let mut rig = Rig::new(Limits { history: 0, ..Limits::default() });
    rig.run(&(format!(r#"write job {{"text":"{}"}}"#, "x".repeat(100_000)) + " body " + &"y".repeat(100_000)));
    let (chunks, weight) = (rig.log.len(), rig.space.weight());
    for n in 0..100 {
        let claim = rig.run(&format!("claim job {{}} request_id c{n}"))["claim"].take();
        rig.run(&format!("release {}", claim.as_str().unwrap()));
    }
    rig.run("take job {} request_id t");
    assert!(rig.log[chunks..].iter().all(|(_, records)| records.len() < 180));
    assert!(rig.space.weight() < weight + 300_000);
}

#[test]
fn repeats_give_their_first_results_through_any_changes_and_nothing_is_stored_for_ever() {
    for seed in 0..30 {
        let (mut rig, mut random) = (Rig::new(Limits::default()), Rng::with_seed(seed));
        let (mut latest, mut claims, mut ids) =
            (std::collections::BTreeMap::new(), vec![String::new()], vec![String::new()]);
        for n in 0..120 {
            let (id, claim) = (&ids[random.usize(..ids.len())], &claims[claims.len() - 1]);
            let name = if random.bool() { format!("~s{}.{n}", random.u8(..3)) } else { format!("p{n}") };
            let command = match random.u8(..14) {
                0..3 => format!(r#"write job {{"n":{n}}} key k{}"#, random.u8(..4)),
                3 | 4 => "claim job {} lease 1h".into(),
                5 => "take job {} limit 2".into(),
                6 => format!("ack {claim}"),
                7 => format!("release {claim}"),
                8 => format!(r#"update {id} {{"m":{n}}}"#),
                9 => format!("update {id} {{}} priority {n}"),
                10 => "read job {} reader r".into(),
                11 => format!(
                    r#"atomic [{{"op":"read","type":"job","id":"{id}"}},{{"op":"update","id":"{id}","patch":{{"a":{n}}}}},{{"op":"update","id":"{id}","patch":{{"b":{n}}}}},{{"op":"{}","type":"job","id":"{id}"}}]"#,
                    if random.bool() { "take" } else { "claim" }
                ),
                12 if random.u8(..5) == 0 => "drop".into(),
                _ => {
                    if let Some((_, (sent, _))) = random.bool().then(|| latest.pop_last()).flatten() {
                        let sent: String = sent;
                        rig.run(&format!("cancel {}", sent.rsplit(' ').next().unwrap()));
                    }
                    if random.bool() {
                        rig.restart(Span::ZERO, false)
                    } else {
                        rig.restart_from_checkpoint()
                    }
                    latest.values().for_each(|(sent, first)| assert_eq!(rig.run(sent), *first, "seed {seed}: {sent}"));
                    continue;
                }
            };
            let (sent, slot) = (format!("{command} request_id {name}"), name.split('.').next().unwrap().to_owned());
            latest.remove(&slot);
            if let Some(Ok(Some(reply))) = rig.words(&sent.split(' ').collect::<Vec<_>>()).1 {
                let reply: serde_json::Value = serde_json::from_str(&reply).unwrap();
                claims.extend(reply["claim"].as_str().map(String::from));
                ids.extend(reply["id"].as_str().map(String::from));
                latest.insert(slot, (sent, reply));
            }
        }
        rig.advance(Span::seconds(300));
        rig.restart_from_checkpoint();
        assert_eq!(rig.stored_keys, 1 + rig.space.entry_count(), "seed {seed}");
    }
}
