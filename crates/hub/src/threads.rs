//! A few threads for work that must hold up neither a space nor a runtime. They end when there is nothing to do.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

type Work = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Queue {
    work: VecDeque<Work>,
    threads: usize,
}

/// Its queue is bounded by the waiting requests, each of which has one piece of work at a time.
#[derive(Default)]
pub(crate) struct Threads(Arc<Mutex<Queue>>);

const MOST: usize = 2;

impl Threads {
    pub fn run(&self, work: impl FnOnce() + Send + 'static) {
        let mut queue = self.0.lock();
        queue.work.push_back(Box::new(work));
        if queue.threads == MOST {
            return;
        }
        let shared = self.0.clone();
        let next = move || {
            let mut queue = shared.lock();
            let work = queue.work.pop_front();
            queue.threads -= usize::from(work.is_none());
            work
        };
        // If no thread can be started now, the work is done by the next that can.
        let started = std::thread::Builder::new()
            .name("tupled-helper".into())
            .spawn(move || std::iter::from_fn(next).for_each(|work| work()));
        queue.threads += usize::from(started.is_ok());
    }
}
