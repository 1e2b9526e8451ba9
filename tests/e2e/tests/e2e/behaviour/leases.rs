//! Claims, locks and presence, which renew themselves.

use serde_json::{Value, json};
use tupled::{Code, Result, Space, State, Step};
use tupled_e2e::eventually;

use super::{Job, code};

everywhere! {
    a_claim_renews_itself_and_notices_a_delete
    a_claim_ends_in_each_of_its_ways
    a_lock_has_one_holder_at_a_time
    presence_lasts_as_long_as_its_owner
}

async fn a_claim_renews_itself_and_notices_a_delete(space: &Space) -> Result<()> {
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

async fn a_claim_ends_in_each_of_its_ways(space: &Space) -> Result<()> {
    let id = space.write("job", json!({"width": 1, "extra": true})).max_attempts(2).await?.id;
    let claim = || space.claim::<Job>("job").lease("1h");
    claim().await?.release().await?;
    assert_eq!(claim().await?.fail("too wide").delay("0").await?, State::Ready);
    drop(claim().await?);
    eventually("the failure", async || space.retry("job").await.unwrap().count == 1).await;

    let brief = space.write("brief", json!({})).ttl("1h").max_attempts(1).await?.id;
    assert_eq!(code(space.claim::<serde_json::Value>("brief").await?.release().delay("2h").await), Some(Code::Invalid));
    eventually("a failure in its place", async || space.retry("brief").await.unwrap().count == 1).await;
    space.delete(&brief).await?;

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

async fn a_lock_has_one_holder_at_a_time(space: &Space) -> Result<()> {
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

async fn presence_lasts_as_long_as_its_owner(space: &Space) -> Result<()> {
    let here = space.presence("device", "front", Job { width: 1 }).ttl("3s").await?;
    here.update(Job { width: 2 }).await?;
    assert_eq!(code(here.update("not an object").await), Some(Code::Invalid));
    assert!(space.atomic([Step::absent("device")]).wait("3500ms").await?.is_none());
    assert_eq!(space.read::<Job>("device").key("front").await?.data.width, 2);
    here.leave().await?;

    drop(space.presence("device", "back", [1]).ttl("1h").await?);
    space.atomic([Step::absent("device")]).await.map(drop)
}
