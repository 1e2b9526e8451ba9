//! What one run needs of the real system: the same addresses each time, and small volumes that only it can see.

use std::ffi::CStr;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use crate::kernel::Host;

pub const VOLUME_BYTES: u64 = 32 << 20;

/// A run that takes longer than this, in seconds of a core, is stuck in a loop.
const LONGEST_RUN: u64 = 120;

fn check(result: i32) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Hash tables are seeded from addresses, so those must not be random either.
pub fn fix_addresses(command: &mut Command) -> &mut Command {
    unsafe { command.env_clear().pre_exec(|| check(libc::personality(libc::ADDR_NO_RANDOMIZE as _))) }
}

pub fn volume(host: Host) -> PathBuf {
    format!("/tmp/{host}").into()
}

fn mount(at: &CStr) -> io::Result<()> {
    let options = std::ffi::CString::new(format!("size={VOLUME_BYTES}"))?;
    check(unsafe { libc::mount(c"tmpfs".as_ptr(), at.as_ptr(), c"tmpfs".as_ptr(), 0, options.as_ptr().cast()) })
}

/// Call it while the process has one thread. The volumes go when it ends.
pub fn enter() -> io::Result<()> {
    let (user, group) = unsafe { (libc::getuid(), libc::getgid()) };
    check(unsafe { libc::unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_NEWUTS) })?;
    // A claim's holder is named after the machine.
    check(unsafe { libc::sethostname(c"clients".as_ptr(), "clients".len()) })?;
    std::fs::write("/proc/self/setgroups", "deny")?;
    std::fs::write("/proc/self/uid_map", format!("0 {user} 1"))?;
    std::fs::write("/proc/self/gid_map", format!("0 {group} 1"))?;
    mount(c"/tmp")?;
    for path in (1..crate::kernel::HOSTS).map(volume) {
        std::fs::create_dir(&path)?;
        mount(&std::ffi::CString::new(path.into_os_string().into_encoded_bytes())?)?;
    }
    unsafe {
        // Threads take turns, so a heap for each would only be more memory to touch.
        libc::mallopt(libc::M_ARENA_MAX, 1);
        // Passing the turn is far cheaper on one core, and libraries that count cores then find the same everywhere.
        let mut cores = std::mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu() as usize, &mut cores);
        check(libc::sched_setaffinity(0, size_of_val(&cores), &cores))?;
        check(libc::setrlimit(libc::RLIMIT_CPU, &libc::rlimit { rlim_cur: LONGEST_RUN, rlim_max: LONGEST_RUN }))
    }
}
