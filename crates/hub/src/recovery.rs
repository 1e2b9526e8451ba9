//! Spaces being rebuilt from a journal, before they serve.

use foldhash::HashMap;
use tupled_engine::Shares;
use tupled_engine::Space;
use tupled_journal::Replay;
use tupled_model::limits::Limits;
use tupled_model::log_record::{Chunk, Damaged, LogRecord};
use tupled_model::time::Now;

use crate::config::Config;
use crate::memory::{Memory, history_cap};

/// Give it to a journal to replay, then to [`crate::Hub::start`]. A cluster's follower keeps one up to date.
pub struct Recovery {
    pub(crate) config: Config,
    pub(crate) limits: Limits,
    /// The bytes of all the spaces' histories, and the most that they may come to.
    history: (usize, usize),
    pub(crate) shares: Shares,
    pub(crate) spaces: HashMap<Box<str>, Space>,
}

pub(crate) fn seed() -> u64 {
    getrandom::u64().expect("the system has a source of random numbers")
}

impl Recovery {
    pub fn new(config: Config) -> Recovery {
        let history = (0, Memory::new(config.max_memory).for_history());
        Recovery {
            history,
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
                let space = Space::new(name, self.limits, Now::default(), seed(), true, self.shares.clone());
                self.spaces.entry(name.into()).or_insert(space)
            }
        };
        let before = space.history().bytes();
        apply(space)?;
        let ((used, most), is_blank) = (&mut self.history, space.is_blank());
        *used = *used + space.history().bytes() - before;
        if used > most {
            let cap = history_cap(self.spaces.values().map(|space| space.history().bytes()), *most / 4 * 3);
            self.spaces.values_mut().for_each(|space| space.shed_history(cap));
            *used = self.spaces.values().map(|space| space.history().bytes()).sum();
        }
        Ok(is_blank)
    }
}

impl Replay for Recovery {
    fn checkpoint(&mut self, space: &str, record: LogRecord<'_>) -> Result<(), Damaged> {
        self.with_space(space, |space| space.restore(record)).map(drop)
    }

    fn chunk(&mut self, chunk: Chunk<'_>) -> Result<(), Damaged> {
        if self.with_space(chunk.space, |space| space.replay(chunk))? {
            self.spaces.remove(chunk.space);
        }
        Ok(())
    }
}
