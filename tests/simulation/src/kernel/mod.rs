//! What the simulated processes have in place of an operating system.

mod control;
mod disk;
mod network;
mod scheduler;
mod state;
mod turn;

pub use control::{cut, end, exit, light_fuse, sever, spawn, wait_for, with};
pub use disk::Undo;
pub use scheduler::{CLIENTS, Ending, HOSTS, Host, NEVER, ProcessId, Wait, nanos};
pub use state::{Baton, Inside, boot, enter, take_turn};
