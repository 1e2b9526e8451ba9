//! Transactions keep a bank's books, whatever is killed.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;
use std::process::Stdio;

use tokio::process::{Child, Command};
use tupled::{Mode, Space};
use tupled_e2e::{Server, bank, eventually, soon, tupled};

const TELLERS: u64 = 16;

fn teller(server: &Server, mode: Mode, seed: u64, acknowledged: &Path) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_teller"));
    command.args([server.url(), mode.to_string(), seed.to_string()]).stdin(Stdio::piped()).kill_on_drop(true);
    command.stdout(File::options().create(true).append(true).open(acknowledged).unwrap()).spawn().unwrap()
}

async fn more_transfers(space: &Space, count: u64) {
    let receipts = async || space.count("receipt").await.unwrap().count;
    let goal = receipts().await + count;
    eventually("more transfers", async || receipts().await >= goal).await;
}

async fn dismiss(tellers: Vec<Child>) {
    // Waiting for a child closes its standard input.
    let ended = futures_util::future::join_all(tellers.into_iter().map(async |mut teller| teller.wait().await));
    for status in soon("the tellers to end", ended).await {
        assert!(status.unwrap().success());
    }
}

fn serials(acknowledged: &Path) -> BTreeSet<u64> {
    let text = std::fs::read_to_string(acknowledged).unwrap();
    text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')).map(|line| line.parse().unwrap()).collect()
}

async fn books_balance_through_kills(mode: Mode) {
    let mut server = Server::durable().await;
    let space = server.connect().await;
    bank::open_accounts(&space).await;
    let acknowledged = server.data().with_file_name("acknowledged");
    let mut tellers: Vec<_> = (0..TELLERS).map(|seed| teller(&server, mode, seed, &acknowledged)).collect();
    for round in 0..12 {
        more_transfers(&space, 60).await;
        let victim = &mut tellers[round as usize];
        assert_eq!(victim.try_wait().unwrap(), None);
        victim.kill().await.unwrap();
        *victim = teller(&server, mode, TELLERS + round, &acknowledged);
        if round % 3 == 1 {
            server.restart().await;
        }
    }
    more_transfers(&space, 60).await;
    dismiss(tellers).await;
    let (receipts, acknowledged) = (bank::audit(&space).await, serials(&acknowledged));
    assert!(acknowledged.is_subset(&receipts), "an acknowledged transfer was lost");
    assert!(receipts.len() - acknowledged.len() <= 12, "only a killed teller may not know of its commit");
}

#[tokio::test]
async fn locking_transactions_keep_every_cent_while_clients_and_the_server_are_killed() {
    books_balance_through_kills(Mode::Locking).await;
}

#[tokio::test]
async fn optimistic_transactions_keep_every_cent_while_clients_and_the_server_are_killed() {
    books_balance_through_kills(Mode::Optimistic).await;
}

#[tokio::test]
async fn a_backup_taken_during_transfers_restores_to_the_exact_total() {
    for mut server in [Server::durable().await, Server::in_memory().await] {
        let space = server.connect().await;
        bank::open_accounts(&space).await;
        let (acknowledged, backup) = (server.data().with_file_name("serials"), server.data().with_file_name("backup"));
        let mode = |seed: u64| if seed.is_multiple_of(2) { Mode::Locking } else { Mode::Optimistic };
        let tellers = (0..8).map(|seed| teller(&server, mode(seed), seed, &acknowledged)).collect();
        more_transfers(&space, 150).await;
        let before = serials(&acknowledged);
        let output = tupled().arg("backup").arg(&backup).env("TUPLED_URL", server.url()).output().await.unwrap();
        assert!(output.status.success(), "{output:?}");
        more_transfers(&space, 20).await;
        dismiss(tellers).await;
        server.stop().await;

        let mut restored = Server::stopped();
        let output = tupled().arg("restore").arg(&backup).arg("--data").arg(restored.data()).output().await.unwrap();
        assert!(output.status.success(), "{output:?}");
        restored.start().await;
        let receipts = bank::audit(&restored.connect().await).await;
        assert!(before.is_subset(&receipts));
        assert!(receipts.len() < serials(&acknowledged).len(), "transfers went on after the backup");
    }
}
