//! Work that outlives the call that started it.

use std::pin::pin;
use std::sync::LazyLock;
use std::time::Duration;

use futures_util::future::select;
use tokio::runtime::{Handle, Runtime};
use tokio::sync::watch;

/// Serves callers that have no runtime of their own.
pub(crate) fn spare_runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder.worker_threads(1).thread_name("tupled").enable_all().build().expect("the system can start a thread")
    });
    &RUNTIME
}

pub(crate) fn runtime() -> Handle {
    Handle::try_current().unwrap_or_else(|_| spare_runtime().handle().clone())
}

/// Works under any executor.
pub(crate) fn sleep(duration: Duration) -> tokio::time::Sleep {
    let runtime = runtime();
    let _inside = runtime.enter();
    tokio::time::sleep(duration)
}

/// Cancels, releases and aborts that a destructor could not wait for.
pub(crate) struct Cleanups {
    /// Each running cleanup holds a receiver.
    running: watch::Sender<()>,
}

impl Cleanups {
    pub fn new() -> Cleanups {
        Cleanups { running: watch::Sender::new(()) }
    }

    pub fn start(&self, cleanup: impl Future<Output = ()> + Send + 'static) {
        let running = self.running.subscribe();
        runtime().spawn(async move {
            cleanup.await;
            drop(running);
        });
    }

    pub async fn finish(&self, within: Duration) {
        if self.running.receiver_count() > 0 {
            select(pin!(self.running.closed()), pin!(sleep(within))).await;
        }
    }
}
