//! A job farm: workers of several kinds, limits, schedules, jobs that fail, and one job that nobody can take.

use std::ops::Range;

use serde_json::{Value, json};
use tupled_model::error::Error;
use tupled_model::operation::Op;

use super::actor::{Actor, one_of, pause};

/// Producers hold off at this many ready jobs, so that the demo can be left running.
const BACKLOG: u64 = 120;
const CUSTOMERS: [&str; 5] = ["acme", "globex", "hooli", "initech", "umbrella"];
const SUBJECTS: [&str; 6] = ["harbour", "orchard", "glacier", "market", "lighthouse", "canyon"];

const CMYK: &str = "Traceback (most recent call last):\n  File \"images.py\", line 41, in resize\n    \
                    image = convert(open_image(file))\nValueError: unsupported colour space: CMYK";
/// A picture of four pixels, in base64.
const SWATCH: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAIAAAACCAIAAAD91JpzAAAAFklEQVR4nGPgrirwv3iA4cPOmPoN/wEqHQcJShIGOgAAAABJRU5ErkJggg==";

pub(super) async fn start(setup: Actor) -> Result<(), Error> {
    let resize = json!({"file": {"$type": "string"}, "width": {"$type": "integer", "$gt": 0}});
    setup.write(json!({"type": "sys.type", "key": "job.resize", "data": {"pattern": resize}})).await?;

    configure(&setup).await?;

    let shop = setup.named(json!({"app": "shop"}));
    shop.write(json!({"type": "job.render", "data": {"scene": "nebula", "frame": 1, "gpu_gb": 80}})).await?;
    shop.write(json!({"type": "job.report", "key": "monthly", "data": {"period": "month"}, "delay": "12h"})).await?;
    for (file, error) in
        [("scan-0413.tiff", CMYK), ("scan-0414.tiff", CMYK), ("flyer.tiff", CMYK), ("logo.svgz", "not a raster image")]
    {
        let data = json!({"customer": one_of(&CUSTOMERS), "file": file, "width": 640});
        let job = json!({"type": "job.resize", "data": data, "record_ttl": "1h", "body": SWATCH, "content_type": "image/png"});
        shop.write(job).await?;
        let passing = json!({"error": "out of scratch space", "delay": "0"});
        for mut failure in [passing, json!({"error": error, "retry": false})] {
            failure["claim"] = setup.call(Op::Claim, json!({"type": "job.resize"})).await?["claim"].take();
            setup.call(Op::Fail, failure).await?;
        }
    }
    for _ in 0..30 {
        shop.write(new_job()).await?;
    }
    shop.clone().repeat(200..700, |shop| submit(shop, 1));
    shop.repeat(25_000..45_000, |shop| submit(shop, fastrand::usize(20..50)));

    for (instance, kind, pattern, milliseconds) in [
        ("cpu-1:4102", "job.resize", json!({}), 400..1400),
        ("cpu-2:4188", "job.resize", json!({"width": {"$lte": 1024}}), 300..900),
        ("mailer:951", "job.email,job.report", json!({}), 200..700),
        ("gpu-small:2204", "job.render", json!({"gpu_gb": {"$lte": 8}}), 3000..7000),
        ("gpu-large:2271", "job.render", json!({"gpu_gb": {"$lte": 24}}), 4000..9000),
        ("gpu-spare:2316", "job.train", json!({"gpu_gb": {"$lte": 24}}), 9000..20_000),
    ] {
        let template = json!({"type": kind, "pattern": pattern, "wait": "5m", "lease": "30s"});
        let worker = setup.worker(instance, kind, 1);
        worker.repeat(10..60, move |worker| work(worker, template.clone(), milliseconds.clone()));
    }
    Ok(())
}

async fn configure(setup: &Actor) -> Result<(), Error> {
    let report =
        |period| json!([{"type": "job.report", "data": {"period": period, "at": "$.time"}, "record_ttl": "5m"}]);
    let overrides = json!([{"value": "acme", "running": 2}]);
    let customers =
        json!({"type": "job.resize", "by": "data.customer", "running": 1, "fair": true, "overrides": overrides});
    for (kind, name, data) in [
        ("sys.limit", "customers", customers),
        ("sys.limit", "mail-gateway", json!({"type": "job.email", "rate": "12/10s"})),
        ("sys.limit", "licences", json!({"type": "job.render", "running": 2})),
        ("sys.schedule", "stock-check", json!({"every": "30s", "overlap": "skip", "write": report("now")})),
        ("sys.schedule", "nightly", json!({"cron": "30 2 * * *", "zone": "Europe/Berlin", "write": report("day")})),
        ("sys.schedule", "weekly", json!({"cron": "0 9 * * MON", "paused": true, "write": report("week")})),
    ] {
        setup.write(json!({"type": kind, "key": name, "data": data})).await?;
    }
    Ok(())
}

async fn submit(shop: Actor, jobs: usize) -> Result<(), Error> {
    let ready = shop.call(Op::Count, json!({"type": "job.resize,job.email,job.render", "state": "ready"})).await?;
    if ready["count"].as_u64() < Some(BACKLOG) {
        for _ in 0..jobs {
            shop.write(new_job()).await?;
        }
    }
    Ok(())
}

fn new_job() -> Value {
    let (customer, subject) = (one_of(&CUSTOMERS), one_of(&SUBJECTS));
    let mut job = match fastrand::u8(..100) {
        0..55 => {
            let file = format!("{subject}-{:04}.jpg", fastrand::u16(..10_000));
            let data = json!({"customer": customer, "file": file, "width": one_of(&[160, 320, 640, 1024, 2048])});
            json!({"type": "job.resize", "data": data, "priority": one_of(&[0, 0, 0, 5])})
        }
        55..90 => {
            let data = json!({"to": format!("orders@{customer}.example"), "template": one_of(&["receipt", "shipped"])});
            json!({"type": "job.email", "data": data, "lane": customer, "delay": one_of(&["0", "0", "0", "5s"])})
        }
        _ => {
            let data = json!({"scene": subject, "frame": fastrand::u16(1..240), "gpu_gb": one_of(&[4, 8, 8, 16, 24])});
            json!({"type": "job.render", "data": data})
        }
    };
    job["max_attempts"] = json!(3);
    job["ttl"] = json!("1h");
    job["record_ttl"] = json!("5m");
    job
}

async fn work(worker: Actor, template: Value, milliseconds: Range<u64>) -> Result<(), Error> {
    let job = worker.call(Op::Claim, template).await?;
    if job.is_null() {
        return Ok(());
    }
    pause(milliseconds).await;
    // Some files can never be read, and now and then anything fails once.
    let is_corrupt = job["data"]["file"].as_str().is_some_and(|file| file.ends_with("13.jpg"));
    if is_corrupt || fastrand::u8(..100) < 8 {
        let passing = one_of(&["upstream timed out after 5s", "connection reset by peer", "out of scratch space"]);
        let error = if is_corrupt { "premature end of JPEG data" } else { passing };
        return worker.call(Op::Fail, json!({"claim": job["claim"], "error": error})).await.map(drop);
    }
    let result = json!({"bytes": fastrand::u32(2000..900_000)});
    worker.call(Op::Ack, json!({"claim": job["claim"], "result": result})).await.map(drop)
}
