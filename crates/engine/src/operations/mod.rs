//! What each operation does to a draft. None of them knows of waiting, logging or repeats.

pub(crate) mod allowance;
pub(crate) mod cancel;
pub(crate) mod claims;
pub(crate) mod compose;
pub(crate) mod explain;
pub(crate) mod fetch;
pub(crate) mod flow_walk;
pub(crate) mod follow;
pub(crate) mod import;
pub(crate) mod inputs;
pub(crate) mod needs;
pub(crate) mod obstacles;
pub(crate) mod readers;
pub(crate) mod readiness;
pub(crate) mod rules;
pub(crate) mod scan;
pub(crate) mod schedules;
pub(crate) mod steps;
pub(crate) mod unchanged;
pub(crate) mod update;
pub(crate) mod write;
