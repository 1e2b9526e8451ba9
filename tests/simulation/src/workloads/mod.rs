//! What the clients do. Each workload runs through the storm, finishes, and then checks what a power cut has left.

mod bank;
mod jobs;
mod parcels;
mod pipelines;
mod queues;
mod ticks;
mod versions;

use std::rc::Rc;

use futures_util::future::LocalBoxFuture;

use crate::actor::Stage;

type Workload = fn(Rc<Stage>) -> LocalBoxFuture<'static, ()>;

pub const ALL: [Workload; 7] = [
    |stage| Box::pin(queues::run(stage)),
    |stage| Box::pin(versions::run(stage)),
    |stage| Box::pin(parcels::run(stage)),
    |stage| Box::pin(pipelines::run(stage)),
    |stage| Box::pin(bank::run(stage)),
    |stage| Box::pin(jobs::run(stage)),
    |stage| Box::pin(ticks::run(stage)),
];
