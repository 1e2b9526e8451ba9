//! The state of one hub's layer. Each subject adds its methods in a file of its own.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tupled_hub::Hub;

use crate::changes::Changes;
use crate::config::Config;
use crate::memory::Memory;
use crate::pool::Pool;
use crate::turns::Turns;
use crate::vocabularies::Vocabularies;

pub struct Graphs {
    /// Workers with no index, so that writes go on however slow the queries are, and no document can cost an index.
    pub documents: Arc<Pool>,
    pub indexes: Arc<Pool>,
    pub changes: Changes,
    memory: Arc<Memory>,
    pub turns: Turns,
    pub vocabularies: Vocabularies,
    pub runtime: Handle,
}

impl Graphs {
    pub fn new(hub: &Hub, config: &Config) -> Graphs {
        let changes = Changes::default();
        hub.space_names().iter().for_each(|name| _ = hub.with_space(name, |space, _| changes.notice(space)));
        let memory = Arc::<Memory>::default();
        memory.allow(hub.spare_memory());
        let pool = || Pool::new(config, hub.limits().request, &memory);
        Graphs {
            documents: pool(),
            indexes: pool(),
            changes,
            memory,
            turns: Turns::default(),
            vocabularies: Vocabularies::default(),
            runtime: Handle::current(),
        }
    }

    pub fn timeout(&self) -> Duration {
        self.indexes.timeout()
    }

    pub async fn tend(&self, hub: &Hub) {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            self.memory.allow(hub.spare_memory());
            self.changes.forget_unwatched();
            self.turns.forget_unused();
            self.documents.tend(hub).await;
            self.indexes.tend(hub).await;
        }
    }
}
