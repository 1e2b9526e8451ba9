//! Moves an entry between two spaces exactly once. There is no I/O here.
//!
//! 1. The source marks the entry `moving`, to one destination and under a rising number.
//! 2. The destination takes it in or refuses it, and notes that in its ledger for the source.
//! 3. On the verdict, the source removes the entry or takes it back. It never does so on a time-out.
//!
//! A message may be lost, repeated or overtaken, but must not be sent before the changes made with it
//! are durable. The destination judges numbers in order, so its ledger is one mark and the few refusals
//! that the source has yet to hear of.
//!
//! What is written, forwarded or handed over must stay in order. Once the destination has put off one such entry, it puts
//! off all that follow, until one comes that the source numbered when it had heard of all those before.

pub mod ledger;
pub mod outbox;
pub mod parcel;
#[cfg(test)]
mod simulation;
