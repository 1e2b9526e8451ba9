//! What every part of tupled speaks.
//!
//! A front end reads a [`call::Call`], and a [`parse::Parser`] turns it into a [`request::Request`]. What comes back is a
//! [`response::Response`], which [`render`] turns into JSON.

pub mod access;
pub mod call;
pub mod codec;
pub mod entry;
pub mod error;
pub mod event;
pub mod form;
pub mod identity;
pub mod job;
pub mod json;
pub mod limits;
pub mod log_record;
pub mod operation;
pub mod parameter;
pub mod parse;
pub mod path;
pub mod pattern;
pub mod reader_name;
pub mod render;
pub mod request;
pub mod response;
mod scope;
pub mod slips;
pub mod state;
pub mod template;
pub mod time;
pub mod timetable;
pub mod token;
pub mod topic;
pub mod type_name;
pub mod type_set;
