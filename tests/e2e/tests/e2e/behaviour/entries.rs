//! Data comes back as it went in, and a space can be looked into.

use std::time::{Duration, SystemTime};

use futures_util::{FutureExt, StreamExt};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tupled::{Code, EventKind, OnConflict, Result, Space, State, Step};
use tupled_e2e::{eventually, until_waiters};

use super::{Job, code};

everywhere! {
    typed_entries_come_back_with_their_options
    numbers_are_exact_or_refused
    data_of_another_shape_is_never_lost
    a_stream_lists_then_follows_and_resumes_from_its_cursor
    routing_readers_and_rules_work_through_the_library
    a_space_can_be_inspected_and_dropped
}

async fn typed_entries_come_back_with_their_options(space: &Space) -> Result<()> {
    let write = |width| space.write("job.resize", Job { width });
    write(1).await?;
    let written = write(2).key("k").priority(5).lane("a").max_attempts(3).ttl(Duration::from_secs(600)).await?;
    assert!(write(3).key("k").on_conflict(OnConflict::Keep).await?.kept);
    write(4).delay("1h").await?;

    let job = space.read::<Job>("job").await?;
    assert_eq!((&job.id, &*job.kind, &job.data), (&written.id, "job.resize", &Job { width: 2 }));
    assert_eq!((job.key.as_deref(), job.lane.as_deref()), (Some("k"), Some("a")));
    assert_eq!((job.priority, job.max_attempts, job.state), (5, Some(3), State::Ready));
    let life = SystemTime::from(job.expires_at.unwrap()).duration_since(job.written_at.into());
    assert_eq!(life.unwrap(), Duration::from_secs(600));
    assert_eq!(space.show::<Job>(&job.id).await?, job);

    assert_eq!(code(space.update::<Job>(&job.id, Job { width: 9 }).if_version(7).await), Some(Code::Conflict));
    assert_eq!(space.update::<Job>(&job.id, Job { width: 9 }).await?.version, 2);
    assert!(space.take::<Job>("job").limit(5).min(3).wait("0").await?.is_empty());
    let jobs = space.take::<Job>("job").order("data.width").limit(5).await?;
    assert_eq!(jobs.iter().map(|job| job.data.width).collect::<Vec<_>>(), [1, 9]);
    assert_eq!(space.take::<Job>("job").wait("20ms").await?, None);
    assert_eq!(code(space.delete(job.id).await), Some(Code::NotFound));
    assert_eq!(code(space.take::<Job>("job").wait("5").await), Some(Code::Invalid));
    Ok(())
}

async fn numbers_are_exact_or_refused(space: &Space) -> Result<()> {
    let numbers = [1u128 << 53, (1 << 53) + 1, u64::MAX.into(), u128::MAX];
    for number in numbers {
        space.write("number", [number]).await?;
    }
    assert_eq!(code(space.read::<Value>("number").matching([u128::MAX]).await), Some(Code::Invalid));
    for number in numbers.into_iter().rev() {
        assert_eq!(space.take::<[u128; 1]>("number").matching([number]).await?.data, [number]);
    }
    let text = r#"{"z":1.0,"a":-0.0,"n":"\u0000🦀","e":[],"o":{}}"#;
    space.write("raw", RawValue::from_string(text.to_owned()).unwrap()).await?;
    assert_eq!(space.take::<Box<RawValue>>("raw").await?.data.get(), text);

    assert_eq!(code(space.write("number", [f64::NAN]).await), Some(Code::Invalid));
    assert_eq!(code(space.atomic([Step::write("number", [f64::INFINITY])]).await), Some(Code::Invalid));
    assert_eq!(code(space.write("number", 5).await), Some(Code::Invalid));
    assert_eq!(space.count("*").await?.count, 0);
    Ok(())
}

async fn data_of_another_shape_is_never_lost(space: &Space) -> Result<()> {
    let good = space.write("job", Job { width: 1 }).await?.id;
    let odd = space.write("job", json!({"width": "wide"})).max_attempts(1).await?.id;
    let error = space.take::<Job>("job").limit(2).await.unwrap_err();
    assert!(error.code() == Code::Invalid && error.message().contains(&odd), "{error}");
    assert_eq!(space.count("job").state(State::Ready).await?.count, 2);

    assert_eq!(code(space.claim::<Job>("job").limit(2).await), Some(Code::Invalid));
    eventually("the failure", async || space.show::<Value>(&odd).await.unwrap().state == State::Dead).await;
    assert!(space.show::<Value>(&odd).await?.error.unwrap().contains("does not fit"));
    assert_eq!(space.read::<Job>("job").id(good).await?.attempts, 0);
    Ok(())
}

async fn a_stream_lists_then_follows_and_resumes_from_its_cursor(space: &Space) -> Result<()> {
    space.write("job", Job { width: 1 }).await?;
    let mut events = space.follow::<Job>("job").current(true).await?;
    assert_eq!(events.next().await?.event, EventKind::Current);
    assert_eq!(events.next().await?.event, EventKind::Synced);
    assert!(events.next().now_or_never().is_none());
    let batch = [json!({"width": 2}), json!({"odd": true}), json!({"width": 3})];
    space.atomic(batch.map(|data| Step::write("job", data))).await?;
    assert_eq!(events.next().await?.entry.unwrap().data.width, 2);
    assert_eq!(code(events.next().await), Some(Code::Invalid));

    let resumed = space.follow::<Job>("job").after(events.cursor().unwrap()).await?;
    space.take::<Job>("job").await?;
    for stream in [events, resumed] {
        let seen = stream.take(2).map(Result::unwrap).map(|event| (event.event, event.entry.unwrap().data.width));
        assert_eq!(seen.collect::<Vec<_>>().await, [(EventKind::Written, 3), (EventKind::Taken, 1)]);
    }
    Ok(())
}

async fn routing_readers_and_rules_work_through_the_library(space: &Space) -> Result<()> {
    let (panel, front) = (json!({"app": "panel"}), json!({"device": "front"}));
    let rule = json!({"type": "press", "consume": true, "write": [{"type": "slide", "data": ["$.n"], "to": front}]});
    space.write("sys.rule", rule).key("next").await?;
    let sender = space.with_identity(&panel)?;
    assert!(sender.write("press", json!({"n": 7})).await?.consumed);
    sender.write("slide", [8]).to(&front).await?;

    assert_eq!(space.read::<Value>("slide").wait("0").await?, None);
    let screen = space.with_identity(&front)?;
    let next = || screen.read::<[u32; 1]>("slide").reader("screen").wait("0");
    assert_eq!(next().await?.unwrap().data, [7]);
    assert_eq!(next().await?.unwrap().from.as_ref(), Some(&panel));
    assert_eq!(next().await?, None);
    assert_eq!(space.count("slide").matching([8]).from(panel).await?.count, 1);
    Ok(())
}

async fn a_space_can_be_inspected_and_dropped(space: &Space) -> Result<()> {
    let other = space.with_name("other")?;
    other.atomic((0..5).map(|width| Step::write("job", Job { width }))).await?;
    assert_eq!(space.count("job").await?.count, 0);
    assert_eq!(other.stats().await?["entries"], 5);
    assert_eq!(other.explain("job").matching(Job { width: 3 }).await?["matches"], 1);
    assert!(space.spaces().await?.iter().any(|space| space["name"] == "other"));
    let page = other.list::<Job>("job").limit(3).await?;
    assert_eq!(other.list::<Job>("job").after(page.next.unwrap()).await?.entries.len(), 2);
    assert_eq!(other.purge("job").dry_run(true).await?.count, 5);

    let named = tokio::spawn(other.take::<Job>("nothing").request_id("mine").wait("1h").into_future());
    until_waiters(&other, 1).await;
    other.cancel("mine").await?;
    assert_eq!(named.await.unwrap()?, None);

    let waiting = tokio::spawn(other.take::<Job>("nothing").into_future());
    until_waiters(&other, 1).await;
    other.drop().await?;
    assert!(waiting.await.unwrap().is_err());
    assert_eq!(other.count("*").await?.count, 0);
    Ok(())
}
