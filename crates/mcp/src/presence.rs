//! The `agent` entry that shows an agent for as long as it is connected.
//!
//! It is written under the agent's own token, and with a `ttl`, so that it also goes when whoever renews it is killed.

use std::pin::pin;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;
use tokio::time::timeout;
use tupled_model::call::Call;
use tupled_model::json::text::{members, quoted};
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use crate::agent::Agent;

const TYPE: &str = "agent";
const CONNECTION: &str = "connection";

/// The entry's `ttl`, and how often it is renewed.
type Pace = (&'static str, Duration);
const CONNECTED: Pace = ("30s", Duration::from_secs(10));
/// With no connection to watch, an agent counts as present while it thinks between two calls.
const CALLING: Pace = ("10m", Duration::from_secs(30));

/// How long a call waits for its agent to be shown.
const PATIENCE: Duration = Duration::from_secs(2);

/// Locked for each write, so that none overtakes another or the removal.
#[derive(Default)]
pub struct Presence(Mutex<State>);

#[derive(Default)]
struct State {
    connections: usize,
    tried: Option<Instant>,
}

impl Presence {
    /// For each call of the agent's.
    pub async fn notice(&self, agent: &Agent) {
        let noticing = async {
            let mut state = self.0.lock().await;
            if state.connections == 0 && state.tried.is_none_or(|tried| tried.elapsed() > CALLING.1) {
                state.tried = Some(Instant::now());
                show(agent, CALLING).await;
            }
        };
        _ = timeout(PATIENCE, noticing).await;
    }

    /// Keeps the entry until the connection ends, and then removes it. It must not be dropped before that.
    pub async fn keep(&self, agent: &Agent, ended: impl Future<Output = ()>) {
        let (mut ended, mut state) = (pin!(ended), self.0.lock().await);
        state.connections += 1;
        loop {
            show(agent, CONNECTED).await;
            drop(state);
            let has_ended = timeout(CONNECTED.1, &mut ended).await.is_ok();
            state = self.0.lock().await;
            if has_ended {
                break;
            }
        }
        state.connections -= 1;
        if state.connections == 0 {
            remove(agent, &mut state).await;
        }
    }

    pub async fn leave(&self, agent: &Agent) {
        remove(agent, &mut *self.0.lock().await).await;
    }
}

/// The call that finds the entry of the agent with this name.
pub fn find(op: Op, name: String) -> Call<'static> {
    Call::new(op, "").with(Param::Type, format!("={TYPE}")).with(Param::Key, name)
}

async fn show(agent: &Agent, (ttl, _): Pace) {
    let profile = &agent.profile;
    let link = [("transport", quoted(agent.transport)), (CONNECTION, quoted(profile.connection()))];
    let data = members([("name", quoted(&profile.name()))].into_iter().chain(profile.roles()).chain(link));
    let write = Call::new(Op::Write, "").with(Param::Type, TYPE).with(Param::Data, data);
    let write = write.with(Param::Key, profile.name()).with(Param::Ttl, ttl).with(Param::RecordTtl, "0");
    // A token that may not write it still has the tools, and they report an outage.
    _ = agent.call(write).await;
}

/// Leaves alone the entry of a newer connection under the same name.
async fn remove(agent: &Agent, state: &mut State) {
    state.tried = None;
    let own = members([(CONNECTION, quoted(agent.profile.connection()))]);
    _ = agent.call(find(Op::Purge, agent.profile.name()).with(Param::Pattern, own)).await;
}
