//! Concurrent histories from a real server have one order that explains them.

use tupled_e2e::history::{Action, Action::*, Record, Recording, is_linearizable};
use tupled_e2e::{Proxy, Server, eventually};

fn write(value: u64) -> Action {
    Write { value, priority: 0 }
}

fn in_turn(actions: &[Action]) -> Vec<Record> {
    let record = |(&action, turn): (_, i64)| Record { queue: 0, action, called: turn * 2, returned: turn * 2 + 1 };
    actions.iter().zip(0..).map(record).collect()
}

#[test]
fn the_checker_rejects_bad_histories() {
    for (fault, actions) in [
        ("lost", vec![write(1), Take(None)]),
        ("taken twice", vec![write(1), Take(Some(1)), Take(Some(1))]),
        ("invented", vec![Read(Some(1))]),
        ("read stale", vec![write(1), Take(Some(1)), Read(Some(1))]),
        ("out of order", vec![write(1), write(2), Take(Some(2))]),
        ("priority ignored", vec![write(1), Write { value: 2, priority: 1 }, Take(Some(1))]),
        ("two holders", vec![write(1), Claim(Some(1)), Claim(Some(1))]),
        ("place lost", vec![write(1), write(2), Claim(Some(1)), Release(1), Take(Some(2))]),
        ("half a swap", vec![write(1), Swap { taken: Some(1), written: 2 }, Read(None)]),
    ] {
        assert!(!is_linearizable(&in_turn(&actions)), "{fault}");
        assert!(is_linearizable(&in_turn(&actions[..actions.len() - 1])), "{fault}");
    }
}

#[test]
fn the_checker_lets_overlapping_calls_go_in_either_order() {
    let mut history = in_turn(&[write(1), write(2), Take(Some(2)), Take(Some(1))]);
    history[0].returned = history[1].returned;
    assert!(is_linearizable(&history));
}

#[tokio::test]
async fn histories_are_linearizable_through_cuts_and_a_crash() {
    let mut server = Server::durable().await;
    let proxy = Proxy::to(server.address()).await;
    proxy.cut_at_random(0.01);
    let mut clients = Vec::new();
    for _ in 0..3 {
        clients.extend([server.connect().await, proxy.connect().await]);
    }
    let recording = Recording::start(clients, 3, 1);
    recording.advance(1800).await;
    eventually("some cuts", async || proxy.random_cuts() >= 10).await;
    server.restart().await;
    recording.advance(1800).await;
    let mut history = recording.finish().await;
    assert!(is_linearizable(&history));

    let takes: Vec<_> = (0..history.len()).filter(|&at| matches!(history[at].action, Take(Some(_)))).collect();
    assert!(takes.len() > 300, "the history should be a busy one");
    history.push(history[takes[0]]);
    assert!(!is_linearizable(&history), "one entry taken twice must spoil a real history");
}
