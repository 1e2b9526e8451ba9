//! The limits that a hub's spaces run under.

use tupled_model::limits::Limits;

use crate::memory::Memory;

#[derive(Clone, Debug, Default)]
pub struct Config {
    pub limits: Limits,
    /// In bytes; `None` is 75% of what the machine or cgroup has.
    pub max_memory: Option<u64>,
    /// A space and a type. From the start, their changes are stored only once the hub's listener has heard them.
    pub tap: Option<(String, &'static str)>,
}

impl Config {
    /// Draining a space does not free its history, so that may only ever be a small part of memory.
    pub(crate) fn limits_within_memory(&self) -> Limits {
        Limits { history: self.limits.history.min(Memory::new(self.max_memory).limit() / 8), ..self.limits }
    }
}
