//! Clusters of real processes, on a network that the tests can cut.

mod distance;
mod faults;
mod full_disks;
mod members;
mod network;
mod old_copies;
mod pipelines;
mod promises;
mod refusals;
mod rig;
