//! The engine under a virtual clock.

mod agreement;
mod budget;
mod durability;
mod generator;
mod large_jobs;
mod model;
mod patterns;
mod remembering;
mod rig;
mod scale;
mod script;
mod shares;
