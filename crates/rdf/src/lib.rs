//! Triple Space: named graphs as entries, `where` templates, SPARQL and mediation.
//!
//! The server never parses RDF or SPARQL itself, since either can overflow a stack, run for ever or fill memory.
//! It hands them to [`worker`] processes, each of which indexes the spaces that it is asked about.

// Updates come only by HTTP.
#![cfg_attr(not(feature = "server"), allow(dead_code))]

mod before_main;
mod changes;
mod config;
mod edits;
mod encoding;
mod feed;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod graphs;
#[cfg(feature = "server")]
mod http;
mod iri;
mod layer;
mod linked;
mod matching;
mod memory;
mod message;
mod pool;
mod position;
mod process;
mod query;
mod refusals;
mod replies;
mod service;
mod syntax;
mod turns;
mod viewer;
mod vocabularies;
mod waiting;
pub mod worker;
mod writes;
mod xml;

pub use crate::config::{Config, WORKER_COMMAND};
pub use crate::encoding::decode;
pub use crate::iri::DEFAULT_GRAPH;
pub use crate::service::Rdf;
pub use crate::syntax::{Syntax, split};
