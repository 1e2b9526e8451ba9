//! What callers and operators learn of how a job ended.

use serde_json::{Value, json};
use tupled::{Acked, Code, OnConflict, Result, Space, State, Step};

everywhere! {
    an_ack_says_that_a_replaced_entry_runs_again
    a_write_says_that_the_entry_it_kept_is_dead
    a_lock_outlives_its_lapses
    open_transactions_are_listed
    a_reply_leaves_out_an_input_that_does_not_fit
    a_call_reports_its_handlers_failure_and_keeps_the_evidence
    a_dead_job_names_its_holder_and_the_place
}

async fn an_ack_says_that_a_replaced_entry_runs_again(space: &Space) -> Result<()> {
    space.write("job", [1]).key("k").await?;
    let job = space.claim::<[u32; 1]>("job").await?;
    space.write("job", [2]).key("k").await?;
    assert!(job.ack().outcome().await?.again);
    let job = space.claim::<[u32; 1]>("job").await?;
    assert_eq!(job.data, [2]);
    assert!(!job.ack_with([]).await?.get::<Acked>(0)?.again);
    Ok(())
}

async fn a_write_says_that_the_entry_it_kept_is_dead(space: &Space) -> Result<()> {
    let keep = || space.write("job", [1]).key("k").on_conflict(OnConflict::Keep);
    assert_eq!(keep().await?.state, None);
    space.claim::<Value>("job").await?.fail("no").retry(false).await?;
    assert_eq!(keep().await?.state, Some(State::Dead));
    Ok(())
}

async fn a_lock_outlives_its_lapses(space: &Space) -> Result<()> {
    space.write("lock", json!({})).max_attempts(1).await?;
    let first = space.hold("lock").await?;
    space.renew(first.token()).lease("1ms").await?;
    assert!(space.hold("lock").wait("5s").await?.is_some());
    Ok(())
}

async fn open_transactions_are_listed(space: &Space) -> Result<()> {
    let txn = space.begin().await?;
    assert_eq!(space.transactions().await?[0]["txn"], txn.token());
    txn.abort().await
}

async fn a_reply_leaves_out_an_input_that_does_not_fit(space: &Space) -> Result<()> {
    let half = "x".repeat(600_000);
    let id = space.write("job", [&half]).await?.id;
    space.claim::<Value>("job").await?.reply("done", &half).await?;
    assert!(space.take::<Value>("done").await?.data == json!({"job": id, "input_omitted": true, "output": half}));
    assert_eq!(space.count("*").await?.count, 0);
    Ok(())
}

async fn a_call_reports_its_handlers_failure_and_keeps_the_evidence(space: &Space) -> Result<()> {
    let handle = async || space.claim::<Value>("ask").await?.fail("out of ink").delay("1h").await;
    let (answer, state) = tokio::join!(space.call::<Value>("ask", [1], "answer").wait("30s"), handle());
    let error = answer.unwrap_err();
    assert!(error.code() == Code::Failed && error.message().contains("out of ink"), "{error}");
    assert_eq!((state?, space.purge("ask").state(State::Dead).await?.count), (State::Dead, 1));

    let (answer, state) = tokio::join!(space.call::<Value>("ask", [1], "answer").max_attempts(5).wait("2s"), handle());
    assert!(answer.unwrap_err().message().contains("out of ink"));
    assert_eq!((state?, space.count("ask").await?.count), (State::Delayed, 0));
    Ok(())
}

async fn a_dead_job_names_its_holder_and_the_place(space: &Space) -> Result<()> {
    let worker = space.with_identity(json!({"app": "farm"}))?;
    let id = space.write("job", [1]).max_attempts(1).to(json!({"app": "farm"})).await?.id;
    let job = worker.claim::<Value>("job").await?;
    let working = tokio::spawn(async move {
        let _job = job;
        panic!("on purpose");
    });
    assert!(working.await.is_err());
    worker.atomic([Step::absent("job")]).await?;
    let dead = space.show::<Value>(&id).await?;
    assert!(dead.error.unwrap().starts_with(&format!("its worker panicked\n  claimed at {}:", file!())));
    let holder = dead.holder.unwrap();
    assert_eq!(holder["app"], "farm");
    assert!(holder["instance"].as_str().unwrap().ends_with(&format!(":{}", std::process::id())), "{holder}");

    let named = space.with_identity(json!({"instance": "w1"}))?;
    let id = space.write("job", [2]).await?.id;
    named.claim::<Value>("job").await?.fail("too wide").retry(false).await?;
    let dead = space.show::<Value>(&id).await?;
    assert!(dead.error.unwrap().starts_with(&format!("too wide\n  failed at {}:", file!())));
    assert_eq!(dead.holder, Some(json!({"instance": "w1"})));
    Ok(())
}
