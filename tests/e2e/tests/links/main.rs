//! Linked servers and embedded spaces, through real connections that are cut and processes that are killed.

mod boundary;
mod clustered;
mod crowd;
mod discovery;
mod durability;
mod following;
mod health;
mod membership;
mod naming;
mod offline;
mod rewriting;
mod rig;
mod searching;
