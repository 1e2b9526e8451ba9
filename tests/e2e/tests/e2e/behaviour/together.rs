//! Transactions and atomic steps.

use serde_json::{Value, json};
use tupled::{Code, Mode, OnConflict, Result, Space, Step};

use super::{Job, code};

everywhere! {
    a_transaction_shows_all_or_nothing
    the_first_optimistic_commit_wins
    five_philosophers_all_eat
}

async fn a_transaction_shows_all_or_nothing(space: &Space) -> Result<()> {
    let id = space.write("job", Job { width: 1 }).await?.id;
    let txn = space.begin().lease("1h").await?;
    txn.take::<Job>("job").await?;
    txn.write("done", [1]).await?;
    assert_eq!(space.read::<Value>("job,done").wait("0").await?, None);
    drop(txn);
    assert_eq!(space.read::<Job>("job").await?.id, id);

    let txn = space.begin().lease("3s").await?;
    txn.atomic([Step::take("job"), Step::write("done", [2])]).await?;
    assert_eq!(txn.read::<[u32; 1]>("done").await?.data, [2]);
    assert_eq!(space.read::<Value>("job,done").wait("3500ms").await?, None, "it outlives its first lease");
    txn.commit().await?;
    let left = space.list::<[u32; 1]>("*").all().await?;
    assert_eq!(left.iter().map(|entry| entry.data).collect::<Vec<_>>(), [[2]]);
    Ok(())
}

async fn the_first_optimistic_commit_wins(space: &Space) -> Result<()> {
    space.write("job", Job { width: 1 }).await?;
    let (first, second) = (space.begin().mode(Mode::Optimistic).await?, space.begin().mode(Mode::Optimistic).await?);
    for txn in [&first, &second] {
        txn.take::<Job>("job").await?;
        txn.write("done", [1]).await?;
    }
    space.commit(second.detach()).await?;
    assert_eq!(code(first.commit().await), Some(Code::Conflict));
    assert_eq!(space.count("*").await?.count, 1);
    Ok(())
}

async fn five_philosophers_all_eat(space: &Space) -> Result<()> {
    const MEALS: u64 = 30;
    space.atomic((0..5).map(|fork| Step::write("fork", [fork]))).await?;
    let dine = async |seat: u32| {
        let forks = [seat, (seat + 1) % 5];
        for _ in 0..MEALS {
            let held = space.atomic(forks.map(|fork| Step::take("fork").matching([fork]))).await?;
            assert_eq!(held.entry::<[u32; 1]>(1)?.data, [forks[1]]);
            // A key that is in use would mean that a neighbour has the same fork.
            let grip = |fork: u32| Step::write("grip", [fork]).key(fork.to_string()).on_conflict(OnConflict::Error);
            space.atomic(forks.map(grip)).await?;
            tokio::task::yield_now().await;
            let put_down = |fork| [Step::take("grip").matching([fork]), Step::write("fork", [fork])];
            let meal = Step::write("meal", json!({"seat": seat}));
            space.atomic(forks.into_iter().flat_map(put_down).chain([meal])).await?;
        }
        Ok::<_, tupled::Error>(())
    };
    futures_util::future::try_join_all((0..5).map(dine)).await?;
    let meals = space.count("meal").by("data.seat").await?;
    assert_eq!(meals.groups.iter().map(|seat| seat.count).collect::<Vec<_>>(), [MEALS; 5]);
    assert_eq!(space.count("fork").await?.count, 5);
    Ok(())
}
