//! Clusters of real processes, on a network that the tests can cut.

mod faults;
mod members;
mod network;
mod promises;
mod refusals;
mod rig;
