//! Records, flows, bodies, handles and the worker.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tupled::{Code, EventKind, Failure, OnConflict, Result, RunningJob, Space, State, Step};

everywhere! {
    bodies_are_bytes_everywhere
    a_record_keeps_what_happened
    a_running_job_fans_out_and_resumes
    handles_in_the_data_arrive_as_results
    a_job_that_returns_jobs_takes_their_results_as_its_own
    an_edit_makes_a_job_that_has_returned_jobs_run_again
    a_handler_that_edits_its_own_job_and_returns_another_runs_once
    failures_are_retried_paused_or_final
    a_cancelled_job_stops_running
    a_stop_finishes_running_jobs_and_a_drop_gives_them_back
}

async fn bodies_are_bytes_everywhere(space: &Space) -> Result<()> {
    let body = Vec::from_iter(0..=255u8);
    let mut brief = space.follow::<Value>("file").await?;
    let mut whole = space.follow::<Value>("file").bodies(true).await?;
    space.write("file", [1]).body(body.clone()).content_type("image/png").await?;
    space.atomic([Step::write("file", [2]).body(body.clone())]).await?;
    assert_eq!(brief.next().await?.entry.unwrap().body_size, Some(256));
    assert_eq!(whole.next().await?.entry.unwrap().body.as_ref(), Some(&body));
    assert_eq!(space.list::<Value>("file").await?.entries[1].body_size, Some(256));
    assert_eq!(space.list::<Value>("file").bodies(true).await?.entries[1].body.as_ref(), Some(&body));
    let file = space.take::<Value>("file").await?;
    assert_eq!((file.body, file.content_type.as_deref()), (Some(body), Some("image/png")));
    Ok(())
}

async fn a_record_keeps_what_happened(space: &Space) -> Result<()> {
    let write =
        || space.write("job", [1]).record_ttl("1h").key("k").on_conflict(OnConflict::Once).meta(json!({"t": 1}));
    let id = write().await?.id;
    assert!(space.outcome::<Value>(&id).wait("0").await?.is_none());
    let job = space.claim::<Value>("job").await?;
    let mut events = space.follow::<Value>("job").await?;
    job.report("half").await?;
    assert_eq!(events.next().await?.event, EventKind::Progress);
    job.fail("not yet").delay("0").await?;
    let job = space.claim::<Value>("job").await?;
    assert_eq!(job.progress.as_ref().unwrap().parse::<String>()?, "half");
    job.ack().result(u128::MAX).await?;

    let record = space.outcome::<Value>(&id).await?;
    assert_eq!((record.state, record.result.unwrap().parse::<u128>()?), (State::Done, u128::MAX));
    assert_eq!((record.errors.len(), record.meta.unwrap().text()), (1, r#"{"t":1}"#));
    let again = write().await?;
    assert_eq!((again.kept, again.state), (true, Some(State::Done)));
    space.write("job", [2]).ready_at(SystemTime::now() + Duration::from_secs(3600)).await?;
    assert_eq!(space.count("job").state(State::Delayed).await?.count, 1);
    assert_eq!(space.count("job").state(State::All).await?.count, 2);
    Ok(())
}

async fn a_running_job_fans_out_and_resumes(space: &Space) -> Result<()> {
    space.write("whole", [0]).await?;
    let whole = space.claim::<Value>("whole").await?.detach();
    let wait = Step::release(whole.claim.unwrap()).needs([json!({"step": "part"})]);
    space.atomic([Step::write("part", [1]).name("part"), wait]).await?;
    assert_eq!(space.show::<Value>(whole.id).await?.state, State::Blocked);
    space.claim::<Value>("part").await?.ack().result(7).await?;
    assert_eq!(space.take::<Value>("whole").await?.inputs[0].result.as_ref().unwrap().text(), "7");
    Ok(())
}

async fn handles_in_the_data_arrive_as_results(space: &Space) -> Result<()> {
    let (a, b) = (space.submit::<u32>("sum", [1, 2]).await?, space.submit::<u32>("sum", [30]).await?);
    let all = space.submit::<u32>("sum", (&a, &b, &a, 100)).needs([b.id()]).await?;
    assert_eq!(all.show().await?.data, json!([{"$input": 1}, {"$input": 0}, {"$input": 1}, 100]));
    assert_eq!(all.result().wait("10ms").await?, None);
    let sum = |job: RunningJob<Vec<u32>>| async move { Ok(job.data.iter().sum::<u32>()) };
    tokio::spawn(space.work("sum", sum).concurrency(2).into_future());
    assert_eq!(all.result().await?, 136);
    assert!(!all.cancel().await?);
    Ok(())
}

async fn a_job_that_returns_jobs_takes_their_results_as_its_own(space: &Space) -> Result<()> {
    let square = |job: RunningJob<[u32; 1]>| async move { Ok(job.data[0].pow(2)) };
    tokio::spawn(space.work("square", square).into_future());
    let own = space.clone();
    let split = move |job: RunningJob<[u32; 1]>| {
        let space = own.clone();
        async move { Ok((space.submit::<u32>("square", job.data).await?, "and", space.submit::<u32>("square", [5]).await?)) }
    };
    tokio::spawn(space.work("split", split).into_future());
    let first = space.submit::<u32>("square", [2]).await?;
    let whole = space.submit::<Value>("split", [first]).max_attempts(1).await?;
    assert_eq!(whole.result().await?, json!([16, "and", 25]));
    assert_eq!(space.count("square").state(State::All).await?.count, 3);
    Ok(())
}

/// Acks the next job of this type, and gives its data.
async fn finish(space: &Space, kind: &str, result: Value) -> Result<Value> {
    let claim = space.claim::<Value>(kind).await?;
    let data = claim.data.clone();
    claim.ack().result(result).await?;
    Ok(data)
}

async fn an_edit_makes_a_job_that_has_returned_jobs_run_again(space: &Space) -> Result<()> {
    let own = space.clone();
    let split = move |job: RunningJob<Value>| {
        let space = own.clone();
        async move { Ok(space.submit::<Value>("part", job.data.clone()).await?) }
    };
    tokio::spawn(space.work("split", split).into_future());
    let input = space.submit::<u32>("input", [0]).await?;
    finish(space, "input", json!(1)).await?;

    for (n, patch) in [(json!(1), json!({})), (json!(1), json!({"n": 2})), (json!(input), json!({"m": 2}))] {
        let mut changes = space.follow::<Value>("split").await?;
        let whole = space.submit::<Value>("split", json!({"n": n})).await?;
        while changes.next().await?.entry.is_none_or(|entry| entry.state != State::Blocked) {}
        space.update::<Value>(whole.id(), &patch).priority(5).await?;
        assert_eq!(finish(space, "part", json!("old")).await?, json!({"n": 1}));
        if patch.get("n").is_some() {
            assert_eq!(finish(space, "part", json!("new")).await?, patch);
            assert_eq!(whole.result().await?, "new");
        } else if patch.get("m").is_some() {
            assert!(whole.result().await.unwrap_err().to_string().contains("its own inputs are gone"));
        } else {
            assert_eq!(whole.result().await?, "old");
        }
    }
    Ok(())
}

async fn a_handler_that_edits_its_own_job_and_returns_another_runs_once(space: &Space) -> Result<()> {
    let own = space.clone();
    let stamp = move |job: RunningJob<Value>| {
        let space = own.clone();
        async move {
            let runs = job.data["runs"].as_u64().unwrap() + 1;
            assert_eq!(runs, 1);
            space.update::<Value>(&job.id, json!({"runs": runs})).under_claim(job.claim.clone().unwrap()).await?;
            Ok(space.submit::<Value>("part", [0]).await?)
        }
    };
    tokio::spawn(space.work("stamp", stamp).into_future());
    let whole = space.submit::<u32>("stamp", json!({"runs": 0})).max_attempts(1).await?;
    finish(space, "part", json!(7)).await?;
    assert_eq!(whole.result().await?, 7);
    Ok(())
}

async fn failures_are_retried_paused_or_final(space: &Space) -> Result<()> {
    let handler = |job: RunningJob<[String; 1]>| async move {
        match job.data[0].as_str() {
            "permanent" => Err(Failure::permanent("no such file")),
            "later" => Err(Failure::retry_after("1h", "busy")),
            "panic" => panic!("on purpose"),
            "huge" => Ok("x".repeat(2 << 20)),
            number => Ok(number.parse::<u32>()?.to_string()),
        }
    };
    tokio::spawn(space.work("job", handler).into_future());
    let later = space.submit::<String>("job", ["later"]).await?;
    for (data, attempts, reason) in [
        (json!(["x"]), 3, "invalid digit"),
        (json!(["panic"]), 3, "panicked: on purpose"),
        (json!(["permanent"]), 1, "no such file"),
        (json!(["huge"]), 1, "result was refused"),
        (json!([1]), 1, "does not fit"),
    ] {
        let job = space.submit::<String>("job", data).backoff(json!({"first": "1ms"})).await?;
        let error = job.result().await.unwrap_err();
        assert!(error.code() == Code::Failed && error.message().contains(reason), "{error}");
        assert_eq!(job.show().await?.attempts, attempts);
    }
    let later = later.show().await?;
    assert!(SystemTime::from(later.ready_at.unwrap()) > SystemTime::now() + Duration::from_secs(3000));
    Ok(())
}

/// Each job hands over a sender, and runs until that is used or dropped.
fn gated(space: &Space) -> (tupled::request::Work, mpsc::UnboundedReceiver<oneshot::Sender<()>>) {
    let (started, starts) = mpsc::unbounded_channel();
    let work = space.work("job", move |_: RunningJob| {
        let (gate, opened) = oneshot::channel();
        _ = started.send(gate);
        async move { Ok(opened.await?) }
    });
    (work.lease("3s"), starts)
}

async fn a_cancelled_job_stops_running(space: &Space) -> Result<()> {
    let (work, mut starts) = gated(space);
    tokio::spawn(work.into_future());
    let job = space.submit::<()>("job", [1]).await?;
    let mut gate = starts.recv().await.unwrap();
    assert!(job.cancel().await?);
    gate.closed().await;
    assert!(job.result().await.unwrap_err().message().ends_with("was deleted"));
    Ok(())
}

async fn a_stop_finishes_running_jobs_and_a_drop_gives_them_back(space: &Space) -> Result<()> {
    let (first, second) = (space.submit::<()>("job", [1]).await?, space.submit::<()>("job", [2]).await?);
    let ((work, mut starts), (stop, stopped)) = (gated(space), oneshot::channel::<()>());
    let worker = tokio::spawn(work.until(stopped).into_future());
    let gate = starts.recv().await.unwrap();
    assert_eq!(space.read::<Value>("worker").await?.data["tasks"], json!(["job"]));
    drop(stop);
    gate.send(()).unwrap();
    worker.await.unwrap()?;
    assert_eq!(first.result().wait("0").await?, Some(()));
    assert_eq!((second.show().await?.state, space.count("worker").await?.count), (State::Ready, 0));

    let (work, mut starts) = gated(space);
    let worker = tokio::spawn(work.into_future());
    let _gate = starts.recv().await.unwrap();
    worker.abort();
    assert_eq!(space.read::<Value>("job").await?.attempts, 0);
    Ok(())
}
