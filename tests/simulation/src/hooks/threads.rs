//! Threads, their waits, the clocks and random numbers.

use std::ffi::{c_int, c_long, c_uint, c_void};
use std::sync::LazyLock;
use std::time::Duration;

use libc::{clockid_t, pthread_attr_t, pthread_key_t, pthread_t, timespec};

use super::define::{fail, hooks};
use crate::kernel::{Baton, Ending, Inside, NEVER, Wait, enter, nanos, take_turn};

type Routine = extern "C" fn(*mut c_void) -> *mut c_void;

/// So that a loop which watches the clock comes to an end.
const TIME_TO_READ_THE_CLOCK: u64 = 200;

struct Start {
    baton: &'static Baton,
    routine: Routine,
    argument: *mut c_void,
}

/// A key's destructor runs after those of the thread's own values, which may still take locks.
static LAST_ACT: LazyLock<pthread_key_t> = LazyLock::new(|| {
    extern "C" fn end(_: *mut c_void) {
        enter().expect("the thread is simulated").end_thread();
    }
    let mut key = 0;
    assert_eq!(unsafe { libc::pthread_key_create(&mut key, Some(end)) }, 0);
    key
});

extern "C" fn begin(start: *mut c_void) -> *mut c_void {
    // It is not freed, since this is not yet the thread's turn to use the allocator.
    let Start { baton, routine, argument } = unsafe { start.cast::<Start>().read() };
    take_turn(baton);
    unsafe { libc::pthread_setspecific(*LAST_ACT, start) };
    routine(argument)
}

fn span_at(time: *const timespec) -> u64 {
    unsafe { time.as_ref() }.map_or(NEVER, |time| nanos(Duration::new(time.tv_sec as u64, time.tv_nsec as u32)))
}

fn slept(inside: &Inside) -> u64 {
    inside.scheduler.processes[inside.caller.process].slept
}

fn deadline(inside: &Inside, time: *const timespec, is_absolute: bool) -> u64 {
    span_at(time).saturating_add(if is_absolute { slept(inside) } else { inside.scheduler.now })
}

fn sleep(inside: &mut Inside, time: *const timespec, is_absolute: bool) -> Option<c_int> {
    let until = deadline(inside, time, is_absolute);
    inside.wait(Wait::Time, until);
    Some(0)
}

fn futex(inside: &mut Inside, address: usize, operation: c_int, value: u32, time: *const timespec) -> c_long {
    match operation & libc::FUTEX_CMD_MASK {
        libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET if unsafe { *(address as *const u32) } != value => {
            fail(libc::EAGAIN)
        }
        kind @ (libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET) => {
            let until = deadline(inside, time, kind == libc::FUTEX_WAIT_BITSET);
            if inside.wait(Wait::Futex(address), until) { 0 } else { fail(libc::ETIMEDOUT) }
        }
        libc::FUTEX_WAKE => {
            let woken = inside.scheduler.wake(Wait::Futex(address), value as usize);
            if woken > 0 && inside.scheduler.random.u8(..4) == 0 {
                inside.give_way();
            }
            woken as c_long
        }
        other => panic!("the futex operation {other} is not simulated"),
    }
}

fn fill(inside: &mut Inside, out: *mut u8, length: usize) -> isize {
    if length > 0 {
        inside.scheduler.random.fill(unsafe { std::slice::from_raw_parts_mut(out, length) });
    }
    length as isize
}

hooks! {
    fn pthread_create(
        inside, name: *mut pthread_t, options: *const pthread_attr_t, routine: Routine, argument: *mut c_void
    ) -> c_int {
        let process = inside.starting.take().unwrap_or(inside.caller.process);
        let baton = inside.add_thread(process);
        let start = Box::into_raw(Box::new(Start { baton, routine, argument }));
        assert_eq!(unsafe { libc::pthread_create(name, options, begin, start.cast()) }, 0, "a thread can be started");
        inside.threads.insert(unsafe { *name }, baton.thread);
        Some(0)
    }

    fn pthread_join(inside, name: pthread_t, _result: *mut *mut c_void) -> c_int {
        let thread = inside.threads[&name];
        while inside.scheduler.has_thread(thread) {
            inside.wait(Wait::Thread(thread), NEVER);
        }
        Some(0)
    }

    fn syscall(inside, number: c_long, a: usize, b: usize, c: usize, d: usize, _e: usize, _f: usize) -> c_long {
        match number {
            libc::SYS_futex => Some(futex(inside, a, b as c_int, c as u32, d as *const timespec)),
            libc::SYS_getrandom => Some(fill(inside, a as *mut u8, b) as c_long),
            _ => None,
        }
    }

    fn sched_yield(inside) -> c_int {
        inside.give_way();
        Some(0)
    }

    fn nanosleep(inside, time: *const timespec, _left: *mut timespec) -> c_int {
        sleep(inside, time, false)
    }

    fn clock_nanosleep(inside, _clock: clockid_t, flags: c_int, time: *const timespec, _left: *mut timespec) -> c_int {
        sleep(inside, time, flags == libc::TIMER_ABSTIME)
    }

    fn clock_gettime(inside, clock: clockid_t, out: *mut timespec) -> c_int {
        inside.scheduler.now += TIME_TO_READ_THE_CLOCK;
        let time = match clock {
            libc::CLOCK_REALTIME => inside.scheduler.wall_clock(inside.host()),
            _ => inside.scheduler.now - slept(inside),
        };
        unsafe { *out = timespec { tv_sec: (time / 1_000_000_000) as _, tv_nsec: (time % 1_000_000_000) as _ } };
        Some(0)
    }

    fn getrandom(inside, out: *mut u8, length: usize, _flags: c_uint) -> isize {
        Some(fill(inside, out, length))
    }

    // A claim's holder is named after it.
    fn getpid(inside) -> libc::pid_t {
        Some(inside.caller.process as libc::pid_t + 1)
    }

    fn exit(inside, _status: c_int) -> () {
        inside.end_own_process(Ending::Exited)
    }

    // The standard library lets only one thread call `exit`, and has any later one wait here.
    fn pause(inside) -> c_int {
        inside.end_own_process(Ending::Exited)
    }
}
