//! Spaces being rebuilt from a journal, before they serve.

use foldhash::HashMap;
use tupled_engine::limits::Limits;
use tupled_engine::record::{Chunk, Damaged, Record};
use tupled_engine::shares::Shares;
use tupled_engine::space::Space;
use tupled_engine::time::Now;
use tupled_journal::Replay;

use crate::Config;
use crate::hub::seed;

/// Give it to a journal to replay, then to [`crate::Hub::start`]. A cluster's follower keeps one up to date.
pub struct Recovery {
    pub(crate) config: Config,
    limits: Limits,
    pub(crate) shares: Shares,
    pub(crate) spaces: HashMap<Box<str>, Space>,
}

impl Recovery {
    pub fn new(config: Config) -> Recovery {
        Recovery {
            limits: config.limits_within_memory(),
            config,
            shares: Shares::default(),
            spaces: HashMap::default(),
        }
    }

    pub fn spaces(&self) -> impl Iterator<Item = &Space> {
        self.spaces.values()
    }

    fn with_space(
        &mut self,
        name: &str,
        apply: impl FnOnce(&mut Space) -> Result<(), Damaged>,
    ) -> Result<bool, Damaged> {
        let space = match self.spaces.get_mut(name) {
            Some(space) => space,
            None => {
                let space = Space::new(name, self.limits, Now::default(), seed(), true).sharing(self.shares.clone());
                self.spaces.entry(name.into()).or_insert(space)
            }
        };
        apply(space).map(|()| space.is_blank())
    }
}

impl Replay for Recovery {
    fn checkpoint(&mut self, space: &str, record: Record<'_>) -> Result<(), Damaged> {
        self.with_space(space, |space| space.restore(record)).map(drop)
    }

    fn chunk(&mut self, chunk: Chunk<'_>) -> Result<(), Damaged> {
        if self.with_space(chunk.space, |space| space.replay(chunk))? {
            self.spaces.remove(chunk.space);
        }
        Ok(())
    }
}
