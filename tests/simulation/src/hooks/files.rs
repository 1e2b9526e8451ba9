//! The servers' files: what has not been synced, and how long a sync takes.

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::fs::File;
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;

use super::define::{fail, hooks};
use crate::kernel::{CLIENTS, Inside, Undo, Wait};

const LONGEST_SYNC: u64 = 400_000_000;

fn tracked(inside: &Inside, fd: c_int) -> Option<ManuallyDrop<File>> {
    inside.disk.has(fd).then(|| ManuallyDrop::new(unsafe { File::from_raw_fd(fd) }))
}

fn disk_error<T: From<i8>>(inside: &mut Inside, errno: i32) -> T {
    let process = inside.caller.process;
    inside.scheduler.processes[process].has_met_disk_error = true;
    fail(errno)
}

fn sync(inside: &mut Inside, fd: c_int) -> Option<c_int> {
    tracked(inside, fd)?;
    let (host, kernel) = (inside.host(), &mut **inside);
    let done = kernel.scheduler.now + kernel.scheduler.delay(kernel.disk.sync_time, 300, LONGEST_SYNC);
    let (begun, done) = (kernel.disk.begin_sync(), done.max(kernel.disk.stalled_until[host]));
    inside.wait(Wait::Time, done);
    inside.burn_fuse();
    if std::mem::take(&mut inside.disk.fails_next_sync[host]) {
        return Some(disk_error(inside, libc::EIO));
    }
    inside.disk.finish_sync(fd, begun);
    inside.burn_fuse();
    Some(0)
}

hooks! {
    fn open64(inside, path: *const c_char, flags: c_int, mode: libc::mode_t) -> c_int {
        let (process, host) = (inside.caller.process, Some(inside.host()).filter(|host| *host != CLIENTS)?);
        let fd = unsafe { libc::open64(path, flags, mode) };
        if fd >= 0 {
            let path = OsStr::from_bytes(unsafe { CStr::from_ptr(path) }.to_bytes());
            inside.disk.open(fd, process, host, path.into(), flags & libc::O_EXCL != 0);
        }
        Some(fd)
    }

    fn close(inside, fd: c_int) -> c_int {
        let kernel = &mut **inside;
        kernel.disk.close(fd);
        kernel.network.close(&mut kernel.scheduler, fd, false);
        None
    }

    fn pwrite64(inside, fd: c_int, bytes: *const u8, length: usize, offset: i64) -> isize {
        let (file, offset, mut old) = (tracked(inside, fd)?, offset as u64, vec![0; length]);
        file.read_at(&mut old, offset).expect("a file that is written in place can be read");
        inside.disk.record(fd, Undo::Write { offset, old });
        let written = file.write_at(unsafe { std::slice::from_raw_parts(bytes, length) }, offset);
        inside.burn_fuse();
        Some(match written {
            Ok(length) => length as isize,
            Err(error) => disk_error(inside, error.raw_os_error().unwrap_or(libc::EIO)),
        })
    }

    fn ftruncate64(inside, fd: c_int, length: i64) -> c_int {
        let old_length = tracked(inside, fd)?.metadata().ok()?.len();
        if old_length < length as u64 {
            inside.disk.record(fd, Undo::Growth { old_length });
        }
        None
    }

    fn fdatasync(inside, fd: c_int) -> c_int {
        sync(inside, fd)
    }

    fn fsync(inside, fd: c_int) -> c_int {
        sync(inside, fd)
    }
}
