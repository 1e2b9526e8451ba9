//! The clients. They use the Rust library, which resends and cancels.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use serde_json::Value;
use tokio::sync::{Barrier, OnceCell};
use tupled::{Code, Error, Space};

use crate::plan::{Fault, Plan};

/// What the workloads share.
pub struct Stage {
    pub plan: &'static Plan,
    pub is_stormy: Cell<bool>,
    pub unfinished: RefCell<BTreeSet<&'static str>>,
    /// The workloads and the scenario meet here before the last power cut, and after it.
    pub curtain: Barrier,
    /// Half of the actors use this one client, so that their calls are pipelined.
    shared: OnceCell<Space>,
    random: RefCell<Rng>,
}

impl Stage {
    pub fn new(plan: &'static Plan, random: Rng, workloads: usize) -> Stage {
        let (unfinished, curtain) = (RefCell::default(), Barrier::new(workloads + 1));
        Stage {
            plan,
            is_stormy: Cell::new(true),
            unfinished,
            curtain,
            shared: OnceCell::new(),
            random: RefCell::new(random),
        }
    }

    pub async fn actor(self: &Rc<Stage>, workload: &'static str, space: &str) -> Actor {
        let (mut random, mut addresses) = (self.random.borrow_mut().fork(), self.plan.addresses());
        random.shuffle(&mut addresses);
        let client = match random.bool() {
            true => self.shared.get_or_init(|| self.connect(addresses)).await.clone(),
            false => self.connect(addresses).await,
        };
        self.cast(workload, space, &client)
    }

    /// One that knows of a single node.
    pub async fn actor_at(self: &Rc<Stage>, workload: &'static str, space: &str, address: String) -> Actor {
        self.cast(workload, space, &self.connect(vec![address]).await)
    }

    fn cast(self: &Rc<Stage>, workload: &'static str, space: &str, client: &Space) -> Actor {
        self.unfinished.borrow_mut().insert(workload);
        let (space, random) = (client.with_name(space).expect("the name is valid"), self.random.borrow_mut().fork());
        Actor { space, random, workload, stage: self.clone() }
    }

    async fn connect(&self, addresses: Vec<String>) -> Space {
        let settings = Space::builder(format!("tupled://{}", addresses.join(",")));
        // No outage is this long, so every call must get a definite answer.
        let settings = settings.timeout(Duration::from_secs(100)).heartbeat(self.plan.heartbeat);
        settings.connect().await.unwrap_or_else(|error| panic!("a client cannot connect: {error}"))
    }
}

pub struct Actor {
    pub space: Space,
    pub random: Rng,
    workload: &'static str,
    stage: Rc<Stage>,
}

impl Actor {
    pub fn is_stormy(&self) -> bool {
        self.stage.is_stormy.get()
    }

    pub async fn rest(&mut self, most_milliseconds: u64) {
        tokio::time::sleep(Duration::from_millis(self.random.u64(..most_milliseconds))).await;
    }

    /// Says whether the storm goes on. Calls come in bursts, so that they meet each other.
    pub async fn goes_on(&mut self, longest_rest: u64) -> bool {
        if self.random.bool() {
            self.rest(longest_rest).await;
        }
        self.is_stormy()
    }

    /// Any error but these, or a refusal by a disk that has been filled, is a broken promise.
    pub fn expect(&self, error: &Error, allowed: &[Code]) {
        let is_full = error.code() == Code::Limit && self.stage.plan.has(Fault::FillDisk);
        assert!(is_full || allowed.contains(&error.code()), "a call in {} got {error}", self.workload);
    }

    /// `None` is an [expected](Actor::expect) error, and so no effect. *No match* is `null`.
    pub async fn try_call(&self, operation: &str, arguments: Value, allowed: &[Code]) -> Option<Value> {
        tracing::info!("{} > {operation} {:.200}", self.workload, arguments.to_string());
        match self.space.run(operation, arguments).await {
            Ok(reply) => {
                let reply = reply.unwrap_or_else(|| "null".into());
                tracing::info!("{} < {operation} {reply:.200}", self.workload);
                Some(serde_json::from_str(&reply).expect("a reply is JSON"))
            }
            Err(error) => {
                tracing::info!("{} < {operation} {error}", self.workload);
                self.expect(&error, allowed);
                None
            }
        }
    }

    /// Goes on until the disk has room for it.
    pub async fn call(&self, operation: &str, arguments: Value) -> Value {
        loop {
            match self.try_call(operation, arguments.clone(), &[]).await {
                Some(reply) => return reply,
                None => tokio::time::sleep(Duration::from_millis(500)).await,
            }
        }
    }

    /// The data of all entries of a type, oldest first.
    pub async fn list(&self, kind: &str) -> Vec<Value> {
        let entries = self.space.list::<Value>(kind).all().await;
        let entries = entries.unwrap_or_else(|error| panic!("a list in {} got {error}", self.workload));
        entries.into_iter().map(|entry| entry.data).collect()
    }

    /// Waits until every workload has finished, and all machines have then lost their power.
    pub async fn outlast_power_cut(&self) {
        self.stage.unfinished.borrow_mut().remove(self.workload);
        self.stage.curtain.wait().await;
        self.stage.curtain.wait().await;
    }
}

pub fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is not a number"))
}
