//! Waits, and what ends them.

use futures_util::FutureExt;
use tupled::{Code, Result, Space, State, Step};
use tupled_e2e::{eventually, until_waiters};

use super::{Job, code};

everywhere! {
    a_wait_delays_no_other_call
    a_dropped_take_or_claim_loses_nothing
    a_call_gets_its_answer_or_its_failure
    closing_ends_waits_and_later_calls
    a_dropped_atomic_is_whole_or_nothing
}

async fn until_count(space: &Space, kind: &str, count: u64) {
    eventually(&format!("{count} of {kind}"), async || space.count(kind).await.unwrap().count == count).await;
}

async fn a_wait_delays_no_other_call(space: &Space) -> Result<()> {
    let take = |width| tokio::spawn(space.take::<Job>("job").matching(Job { width }).into_future());
    let takes: Vec<_> = (0..20).map(take).collect();
    until_waiters(space, 20).await;
    for (width, take) in (0..20).zip(takes).rev() {
        space.write("job", Job { width }).await?;
        assert_eq!(take.await.unwrap()?.data, Job { width });
    }
    Ok(())
}

async fn a_dropped_take_or_claim_loses_nothing(space: &Space) -> Result<()> {
    let waits = [
        space.take::<Job>("job").into_future().map(drop).boxed(),
        space.claim::<Job>("job").lease("1h").into_future().map(drop).boxed(),
    ];
    for mut wait in waits {
        tokio::select! {
            () = &mut wait => panic!("nothing has been written"),
            () = until_waiters(space, 1) => {}
        }
        let written = space.write("job", Job { width: 1 }).await?;
        assert_eq!(space.read::<Job>("job").wait("0").await?, None, "the unpolled wait has it");
        drop(wait);
        let back = space.take::<Job>("job").await?;
        assert_eq!((back.id, back.attempts), (written.id, 0));
    }
    Ok(())
}

async fn a_call_gets_its_answer_or_its_failure(space: &Space) -> Result<()> {
    let call = |width| space.call::<u32>("job", Job { width }, "done");
    let serve = async || {
        let job = space.claim::<Job>("job").await?;
        match job.data.width {
            0 => job.fail("no width").retry(false).await.map(drop),
            width => job.reply("done", width * 2).await,
        }
    };
    let (answer, served) = tokio::join!(call(21), serve());
    assert_eq!((answer?.data.output, served), (42, Ok(())));
    let error = tokio::join!(call(0), serve()).0.unwrap_err();
    assert!(error.code() == Code::Failed && error.message().contains("no width"), "{error}");
    assert_eq!(space.purge("*").state(State::Dead).await?.count, 1);

    assert!(call(1).wait("20ms").await?.is_none());
    until_count(space, "*", 0).await;
    tokio::select! {
        _ = call(1) => panic!("nobody serves it"),
        () = until_count(space, "job", 1) => {}
    }
    until_count(space, "*", 0).await;
    Ok(())
}

async fn closing_ends_waits_and_later_calls(space: &Space) -> Result<()> {
    let wait = tokio::spawn(space.take::<Job>("job").into_future());
    until_waiters(space, 1).await;
    space.close().await;
    assert_eq!(code(wait.await.unwrap()), Some(Code::Invalid));
    assert_eq!(code(space.count("job").await), Some(Code::Invalid));
    Ok(())
}

async fn a_dropped_atomic_is_whole_or_nothing(space: &Space) -> Result<()> {
    let swap = space.atomic([Step::take("coin"), Step::write("coin.spent", [1])]);
    let mut swap = swap.request_id("swap").into_future();
    tokio::select! {
        _ = &mut swap => panic!("nothing has been written"),
        () = until_waiters(space, 1) => {}
    }
    space.write("coin", [1]).await?;
    drop(swap);
    // The drop sends this too, but not at a moment that a test can wait for.
    space.cancel("swap").await?;
    assert_eq!(space.count("coin").await?.count, 1);
    Ok(())
}
