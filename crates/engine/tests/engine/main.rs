//! The engine under a virtual clock.

mod agreement;
mod model;
mod patterns;
mod rig;
mod scale;
mod script;
mod shares;
