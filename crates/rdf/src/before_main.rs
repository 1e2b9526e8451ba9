//! Lets a program that embeds a space be its own worker, with nothing added to its `main`.
//!
//! A thread would not do: an overflowed stack or a failed allocation ends the whole process, and no thread can be killed.
//! So the program is started again with [`VARIABLE`] set, and becomes a worker before its `main` is reached.

use tupled_model::error::Error;

use crate::refusals::invalid;
use crate::worker;

pub const VARIABLE: &str = "TUPLED_RDF_WORKER";

#[used]
#[expect(unsafe_code)]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
static BEFORE_MAIN: extern "C" fn() = serve_if_told;

extern "C" fn serve_if_told() {
    // It holds the parent's id, so that one which is set by accident does nothing.
    if std::env::var(VARIABLE).is_ok_and(|parent| parent == std::os::unix::process::parent_id().to_string()) {
        std::process::exit(worker::run().into());
    }
}

/// If this code is in a shared library, the program that was started again might never load it, and would just run twice.
pub fn require_in_program() -> Result<(), Error> {
    let (Ok(maps), Ok(program)) = (std::fs::read_to_string("/proc/self/maps"), std::fs::read_link("/proc/self/exe"))
    else {
        return Ok(());
    };
    let holds_this = |line: &&str| {
        let mut ends = line.split(['-', ' ']).map(|end| usize::from_str_radix(end, 16).unwrap_or(0));
        (ends.next().unwrap_or(0)..ends.next().unwrap_or(0)).contains(&(BEFORE_MAIN as usize))
    };
    match maps.lines().find(holds_this) {
        Some(line) if !line.ends_with(&*program.to_string_lossy()) => Err(invalid(
            "an embedded space can use RDF only in a program, not in a shared library; connect to a server",
        )),
        _ => Ok(()),
    }
}
