//! Whether the process was given a standard output.
//!
//! Before `main`, Rust puts /dev/null in place of a closed one, which then looks like one that the user chose. So the
//! question is asked earlier still, while the program is loaded.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static HAD_OUTPUT: AtomicBool = AtomicBool::new(true);

#[used]
#[expect(unsafe_code)]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
static ON_LOAD: extern "C" fn() = look;

#[expect(unsafe_code)]
extern "C" fn look() {
    // SAFETY: it reads a descriptor's flags, and fails if there is no such descriptor.
    let flags = unsafe { libc::fcntl(libc::STDOUT_FILENO, libc::F_GETFL) };
    HAD_OUTPUT.store(flags != -1 && flags & libc::O_ACCMODE != libc::O_RDONLY, Relaxed);
}

pub fn had_output() -> bool {
    HAD_OUTPUT.load(Relaxed)
}
