//! Following gives a true copy, at a bounded cost to the server.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tupled::{Code, Entry, EventKind, Events, Space};
use tupled_e2e::{Proxy, Server, eventually, soon};

async fn churn(space: &Space, random: &mut fastrand::Rng, changes: usize) {
    for _ in 0..changes {
        let (key, data) = (random.u8(..60).to_string(), json!({"lit": random.bool(), "level": random.u8(..)}));
        let result = match random.u8(..40) {
            0..14 => space.write("lamp", data).key(key).await.map(drop),
            14..20 => space.write("lamp.brief", data).ttl(format!("{}ms", random.u8(1..50))).await.map(drop),
            20..22 => space.write("lamp.brief", data).delay("5ms").ttl("20ms").await.map(drop),
            22..30 => match space.read::<Value>("lamp").order("random").wait("0").await.unwrap() {
                Some(lamp) => space.update::<Value>(lamp.id, data).await.map(drop),
                None => Ok(()),
            },
            30..35 => space.take::<Value>("lamp").key(key).wait("0").await.map(drop),
            35..39 => match space.claim::<Value>("=lamp").key(key).wait("0").await.unwrap() {
                Some(claim) if random.bool() => claim.ack().await,
                Some(claim) => claim.release().await,
                None => Ok(()),
            },
            _ => space.purge("lamp").matching(json!({"level": {"$lt": 20}})).await.map(drop),
        };
        // An entry may expire between the read and the update.
        assert!(result.as_ref().err().is_none_or(|error| error.code() == Code::NotFound), "{result:?}");
    }
}

/// Applies events until the entry with the key `end` arrives.
async fn copy(mut events: Events) -> BTreeMap<String, Entry> {
    let (mut copy, mut synced, mut ended) = (BTreeMap::new(), false, false);
    while !(synced && ended) {
        let event = events.next().await.unwrap();
        synced |= event.event == EventKind::Synced;
        let is_removal = event.is_removal();
        let Some(entry) = event.entry else { continue };
        ended |= entry.key.as_deref() == Some("end");
        match is_removal {
            true => copy.remove(&entry.id),
            false => copy.insert(entry.id.clone(), entry),
        };
    }
    copy
}

#[tokio::test]
async fn a_copy_built_through_churn_cuts_and_a_crash_equals_a_fresh_list() {
    let mut server = Server::durable().await;
    let proxy = Proxy::to(server.address()).await;
    let (space, follower) = (server.connect().await, proxy.connect().await);
    proxy.cut_at_random(0.02);
    let mut random = fastrand::Rng::with_seed(1);
    let mut copies = Vec::new();
    for pattern in [json!({}), json!({"lit": true})] {
        churn(&space, &mut random, 300).await;
        // Small replies make the listing overlap the changes.
        let events = follower.follow("lamp").matching(&pattern).current(true).limit(7).await.unwrap();
        copies.push((pattern, tokio::spawn(copy(events))));
    }
    churn(&space, &mut random, 300).await;
    tokio::join!(churn(&space, &mut random, 600), server.restart());
    eventually("the last expiry", async || space.count("lamp.brief").await.unwrap().count == 0).await;
    space.write("lamp", json!({"lit": true})).key("end").await.unwrap();
    for (pattern, copy) in copies {
        let listed = space.list::<Value>("lamp").matching(pattern).all().await.unwrap();
        assert!(listed.len() > 5);
        let listed: BTreeMap<_, _> = listed.into_iter().map(|entry| (entry.id.clone(), entry)).collect();
        assert_eq!(soon("the copy", copy).await.unwrap(), listed);
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn followers_that_stop_reading_cost_the_server_a_bounded_amount() {
    let server = Server::with_flags(&["--memory", "--history", "2MiB"]).await;
    let resident_mib = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<u64>().unwrap() >> 10
    };
    let space = server.connect().await;
    let blob = serde_json::value::to_raw_value(&["x".repeat(256 << 10)]).unwrap();
    let write_mib = async |mib: u32| {
        for _ in 0..mib * 4 {
            space.write("blob", &blob).await.unwrap();
            space.purge("blob").await.unwrap();
        }
    };
    let mut idle = space.follow::<Value>("blob").await.unwrap();
    write_mib(8).await;
    let before = resident_mib();

    let mut deaf = Vec::new();
    let pipeline = "FOLLOW main blob {} after start wait 10s\r\n".repeat(500);
    for request in [&pipeline, "GET /v1/spaces/main/events?type=blob HTTP/1.1\r\nHost: localhost\r\n\r\n"] {
        let mut socket = tokio::net::TcpStream::connect(server.address()).await.unwrap();
        socket.write_all(request.as_bytes()).await.unwrap();
        deaf.push(socket);
    }
    write_mib(160).await;
    let grown = resident_mib().saturating_sub(before);
    assert!(grown < 80, "the server grew by {grown} MiB");
    assert_eq!(idle.next().await.unwrap_err().code(), Code::TooOld);
    assert!(futures_util::StreamExt::next(&mut idle).await.is_none());
}
