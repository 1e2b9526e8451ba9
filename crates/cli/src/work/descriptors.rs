//! Fits the number of commands to the limit on open files.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Three pipes, a handle on the process, and a connection for a large result.
const FOR_A_JOB: u64 = 5;
/// The worker's own connections, and what starting a command takes for a moment.
const SPARE: u64 = 16;
/// macOS reports no maximum, yet refuses more than this.
const MOST_ON_MACOS: u64 = 10_240;

pub struct Descriptors {
    /// How many commands can run at once.
    pub room: usize,
    /// What commands get, since programs that use `select` break under a higher one.
    pub first_limit: Rlimit,
}

impl Descriptors {
    /// Raises the limit as far as it is needed and allowed.
    pub fn fit(concurrency: usize) -> Descriptors {
        let first_limit = getrlimit(Resource::Nofile);
        let Rlimit { current: Some(current), maximum } = first_limit else {
            return Descriptors { room: concurrency, first_limit };
        };
        let own = SPARE + std::fs::read_dir("/dev/fd").map_or(SPARE, |open| open.count() as u64);
        let needed =
            (concurrency as u64).saturating_mul(FOR_A_JOB).saturating_add(own).min(maximum.unwrap_or(u64::MAX));
        let mut tries = [needed, needed.min(MOST_ON_MACOS)].into_iter().filter(|&files| files > current);
        let raised = tries.find(|&files| setrlimit(Resource::Nofile, Rlimit { current: Some(files), maximum }).is_ok());
        let room = raised.unwrap_or(current).saturating_sub(own) / FOR_A_JOB;
        Descriptors { room: usize::try_from(room).unwrap_or(usize::MAX).clamp(1, concurrency), first_limit }
    }
}
