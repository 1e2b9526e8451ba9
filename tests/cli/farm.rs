//! A job farm under `kill -9`.

use std::collections::BTreeMap;
use std::process::Stdio;

use crate::harness::{Running, Server, wait_until};

const JOBS: u64 = 600;

fn worker(server: &Server) -> Running {
    let mut work = server.command(&["work", "job", "--result", "done", "--lease", "2s", "--until-empty", "--", "cat"]);
    Running::start(work.stderr(Stdio::null()))
}

#[test]
fn every_job_has_exactly_one_result_though_workers_and_the_server_are_killed() {
    let mut server = Server::durable();
    server.fill("job", JOBS as usize);
    let jobs: BTreeMap<_, _> =
        server.list("job").iter().map(|job| (job["id"].to_string(), job["data"].clone())).collect();
    let mut random = fastrand::Rng::with_seed(9);
    let mut workers: Vec<_> = (0..3).map(|_| worker(&server)).collect();
    for round in 1..=9 {
        wait_until("the work goes on", || server.count(&["done"]) >= round * JOBS / 15);
        let with_server = round % 3 == 1;
        if with_server {
            server.kill();
        }
        // One that starts while the server is down has to wait for it.
        workers[random.usize(..3)] = worker(&server);
        if with_server {
            server.start();
        }
    }
    for worker in workers {
        worker.finish().ok();
    }
    let results = server.list("done");
    assert_eq!((results.len() as u64, server.count(&["job"])), (JOBS, 0));
    let by_job =
        results.iter().map(|result| &result["data"]).map(|data| (data["job"].to_string(), data["output"].clone()));
    assert_eq!(by_job.collect::<BTreeMap<_, _>>(), jobs);
}
