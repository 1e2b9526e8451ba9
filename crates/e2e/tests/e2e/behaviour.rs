//! One suite of behaviour, run against a space in memory, in a folder and on a server.

use std::time::{Duration, SystemTime};

use futures_util::{FutureExt, StreamExt};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tupled::{Code, EventKind, Mode, OnConflict, Result, Space, State, Step};
use tupled_e2e::{Server, eventually, soon, until_waiters};

macro_rules! everywhere {
    ($($promise:ident)*) => {$(
        mod $promise {
            use super::*;

            #[tokio::test]
            async fn in_memory() {
                keeps(Space::in_memory(), promises::$promise).await;
            }

            #[tokio::test]
            async fn in_a_folder() {
                let folder = tempfile::tempdir().unwrap();
                keeps(Space::open(&folder).unwrap(), promises::$promise).await;
            }

            #[tokio::test]
            async fn on_a_server() {
                let server = Server::durable().await;
                keeps(server.connect().await, promises::$promise).await;
            }
        }
    )*};
}

async fn keeps(space: Space, promise: impl AsyncFnOnce(&Space) -> Result<()>) {
    soon("the test to end", promise(&space)).await.unwrap();
    space.close().await;
}

everywhere! {
    typed_entries_come_back_with_their_options
    numbers_are_exact_or_refused
    data_of_another_shape_is_never_lost
    a_wait_delays_no_other_call
    a_dropped_take_or_claim_loses_nothing
    a_claim_renews_itself_and_notices_a_delete
    a_claim_ends_in_each_of_its_ways
    a_lock_has_one_holder_at_a_time
    a_transaction_shows_all_or_nothing
    the_first_optimistic_commit_wins
    five_philosophers_all_eat
    a_call_gets_its_answer_or_its_failure
    presence_lasts_as_long_as_its_owner
    a_stream_lists_then_follows_and_resumes_from_its_cursor
    routing_readers_and_rules_work_through_the_library
    a_space_can_be_inspected_and_dropped
    closing_ends_waits_and_later_calls
    a_dropped_atomic_is_whole_or_nothing
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Job {
    width: u32,
}

fn code<T>(result: Result<T>) -> Option<Code> {
    result.err().map(|error| error.code())
}

async fn until_count(space: &Space, kind: &str, count: u64) {
    eventually(&format!("{count} of {kind}"), async || space.count(kind).await.unwrap().count == count).await;
}

mod promises {
    use super::*;

    pub async fn typed_entries_come_back_with_their_options(space: &Space) -> Result<()> {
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

    pub async fn numbers_are_exact_or_refused(space: &Space) -> Result<()> {
        let numbers = [1u128 << 53, (1 << 53) + 1, u64::MAX.into(), u128::MAX];
        for number in numbers {
            space.write("number", [number]).await?;
        }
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

    pub async fn data_of_another_shape_is_never_lost(space: &Space) -> Result<()> {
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

    pub async fn a_wait_delays_no_other_call(space: &Space) -> Result<()> {
        let take = |width| tokio::spawn(space.take::<Job>("job").matching(Job { width }).into_future());
        let takes: Vec<_> = (0..20).map(take).collect();
        until_waiters(space, 20).await;
        for (width, take) in (0..20).zip(takes).rev() {
            space.write("job", Job { width }).await?;
            assert_eq!(take.await.unwrap()?.data, Job { width });
        }
        Ok(())
    }

    pub async fn a_dropped_take_or_claim_loses_nothing(space: &Space) -> Result<()> {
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

    pub async fn a_claim_renews_itself_and_notices_a_delete(space: &Space) -> Result<()> {
        space.write("job", Job { width: 1 }).await?;
        let job = space.claim::<Job>("job").lease("3s").await?;
        assert!(space.claim::<Job>("job").wait("3500ms").await?.is_none());
        assert!(!job.is_lost());
        space.delete(&job.id).await?;
        job.lost().await;
        assert_eq!(code(job.reply("done", 1).await), Some(Code::Lost));
        assert_eq!(space.count("done").await?.count, 0);
        Ok(())
    }

    pub async fn a_claim_ends_in_each_of_its_ways(space: &Space) -> Result<()> {
        let id = space.write("job", json!({"width": 1, "extra": true})).max_attempts(2).await?.id;
        let claim = || space.claim::<Job>("job").lease("1h");
        claim().await?.release().await?;
        assert_eq!(claim().await?.fail("too wide").delay("0").await?, State::Ready);
        drop(claim().await?);
        eventually("the failure", async || space.retry("job").await.unwrap().count == 1).await;

        let token = claim().await?.detach().claim.unwrap();
        space.renew(&token).lease("2h").await?;
        space.update::<Job>(&id, json!({"width": 2})).under_claim(&token).await?;
        space.release(&token).await?;
        assert_eq!(code(space.ack(token).await), Some(Code::Lost));

        claim().await?.reply("done", "ok").await?;
        let result = json!({"job": id, "input": {"width": 2, "extra": true}, "output": "ok"});
        assert_eq!(space.take::<Value>("done").await?.data, result);
        assert_eq!(space.count("*").await?.count, 0);
        Ok(())
    }

    pub async fn a_lock_has_one_holder_at_a_time(space: &Space) -> Result<()> {
        space.write("lock", json!({})).max_attempts(1).await?;
        let id = space.write("counter", Job { width: 0 }).await?.id;
        let add_five = async || {
            for _ in 0..5 {
                let _hold = space.hold("lock").await?;
                let width = space.show::<Job>(&id).await?.data.width + 1;
                tokio::task::yield_now().await;
                space.update::<Job>(&id, Job { width }).await?;
            }
            Ok::<_, tupled::Error>(())
        };
        futures_util::future::try_join_all((0..6).map(|_| add_five())).await?;
        assert_eq!(space.show::<Job>(id).await?.data.width, 30);
        Ok(())
    }

    pub async fn a_transaction_shows_all_or_nothing(space: &Space) -> Result<()> {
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

    pub async fn the_first_optimistic_commit_wins(space: &Space) -> Result<()> {
        space.write("job", Job { width: 1 }).await?;
        let (first, second) =
            (space.begin().mode(Mode::Optimistic).await?, space.begin().mode(Mode::Optimistic).await?);
        for txn in [&first, &second] {
            txn.take::<Job>("job").await?;
            txn.write("done", [1]).await?;
        }
        space.commit(second.detach()).await?;
        assert_eq!(code(first.commit().await), Some(Code::Conflict));
        assert_eq!(space.count("*").await?.count, 1);
        Ok(())
    }

    pub async fn five_philosophers_all_eat(space: &Space) -> Result<()> {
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

    pub async fn a_call_gets_its_answer_or_its_failure(space: &Space) -> Result<()> {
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
        assert!(error.code() == Code::Lost && error.message().contains("no width"), "{error}");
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

    pub async fn presence_lasts_as_long_as_its_owner(space: &Space) -> Result<()> {
        let here = space.presence("device", "front", Job { width: 1 }).ttl("3s").await?;
        here.update(Job { width: 2 }).await?;
        assert_eq!(code(here.update("not an object").await), Some(Code::Invalid));
        assert!(space.atomic([Step::absent("device")]).wait("3500ms").await?.is_none());
        assert_eq!(space.read::<Job>("device").key("front").await?.data.width, 2);
        here.leave().await?;

        drop(space.presence("device", "back", [1]).ttl("1h").await?);
        space.atomic([Step::absent("device")]).await.map(drop)
    }

    pub async fn a_stream_lists_then_follows_and_resumes_from_its_cursor(space: &Space) -> Result<()> {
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

    pub async fn routing_readers_and_rules_work_through_the_library(space: &Space) -> Result<()> {
        let (panel, front) = (json!({"app": "panel"}), json!({"device": "front"}));
        let rule =
            json!({"type": "press", "consume": true, "write": [{"type": "slide", "data": ["$.n"], "to": front}]});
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

    pub async fn a_space_can_be_inspected_and_dropped(space: &Space) -> Result<()> {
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

    pub async fn closing_ends_waits_and_later_calls(space: &Space) -> Result<()> {
        let wait = tokio::spawn(space.take::<Job>("job").into_future());
        until_waiters(space, 1).await;
        space.close().await;
        assert_eq!(code(wait.await.unwrap()), Some(Code::TryAgain));
        assert_eq!(code(space.count("job").await), Some(Code::TryAgain));
        Ok(())
    }

    pub async fn a_dropped_atomic_is_whole_or_nothing(space: &Space) -> Result<()> {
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
}
