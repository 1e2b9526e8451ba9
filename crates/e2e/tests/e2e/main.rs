//! The Rust library against real servers, through crashes and a faulty network.

mod bank;
mod behaviour;
mod cases;
mod connecting;
mod delivery;
mod following;
mod linearizability;
mod rdf;
