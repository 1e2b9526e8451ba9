//! Runs whole servers and their clients through faults, with a seed deciding all that happens.
//!
//! `CONTRIBUTING.md` says how to use it. It stands in for parts of the GNU C library, so it runs only on Linux.

#![cfg(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64"))]
#![allow(unsafe_code)]

mod actor;
mod faults;
mod hooks;
mod kernel;
mod machine;
mod plan;
mod runner;
mod sandbox;
mod scenario;
mod workloads;

pub use runner::main;
