//! The member `write` of a schedule or an action.

use crate::failure::Outcome;
use crate::values::{self, quoted};

/// The entry that the arguments spell, if they do, and then those of `--write`.
pub fn list(type_name: Option<&str>, data: &[String], others: &[String]) -> Outcome<String> {
    let mut all = others.to_vec();
    if let Some(type_name) = type_name {
        all.insert(0, values::members([("type", quoted(type_name)), ("data", values::json("data", data)?)]));
    }
    values::array("--write", &all)
}
