//! The functions of the C library that this program defines for itself, so that the product needs no seams.
//!
//! The linker prefers them to the real ones, also for the standard library and tokio. Each passes its call on to the
//! real one unless it comes from a simulated thread.

mod define;
mod files;
mod sockets;
mod threads;
