//! The engine under a virtual clock.

mod agreement;
mod budget;
mod model;
mod patterns;
mod remembering;
mod rig;
mod scale;
mod script;
mod shares;
