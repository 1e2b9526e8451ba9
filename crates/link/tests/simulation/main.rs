//! Whole spaces and their links in one process. A seed chooses the work and the faults, though not how threads interleave.

mod asking;
mod following;
mod leaving;
mod routing;
mod sending;
mod world;
