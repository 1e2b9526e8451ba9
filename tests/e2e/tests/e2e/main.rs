//! The Rust library against real servers, through crashes and a faulty network.

mod bank;
mod behaviour;
mod cases;
mod certificates;
mod connecting;
mod delivery;
mod following;
mod guards;
mod linearizability;
mod rdf;
