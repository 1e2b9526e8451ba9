//! Puts a waiter's hang-up ahead of any request that arrives after it.
//!
//! A connection notices its own hang-up, but tasks run in no set order. Without this, a write sent just after a
//! waiter had closed its socket would often run first, and its entry would go to a client that is gone.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use kernel::Sockets;
pub(crate) use kernel::is_closed;
use tokio::net::TcpStream;

/// Connections notice within microseconds. This only keeps a stream of hang-ups from holding everyone up.
const LONGEST_DELAY: Duration = Duration::from_millis(500);
const YIELDS_BEFORE_SLEEPING: u32 = 16;

/// The sockets of the calls that wait to consume an entry.
pub(crate) struct HangUps {
    sockets: Sockets,
    watched: AtomicUsize,
}

/// Lasts until [`Watch::end`], or until it is dropped along with its socket.
pub(crate) struct Watch(Arc<HangUps>);

impl HangUps {
    pub fn new() -> io::Result<Arc<HangUps>> {
        Ok(Arc::new(HangUps { sockets: Sockets::new()?, watched: AtomicUsize::new(0) }))
    }

    pub fn watch(self: &Arc<HangUps>, socket: &TcpStream) -> Watch {
        self.watched.fetch_add(1, Ordering::SeqCst);
        self.sockets.add(socket);
        Watch(self.clone())
    }

    /// Resolves once the watched sockets that are already closed have ended their waits.
    #[inline]
    pub async fn let_pass(&self) {
        if self.watched.load(Ordering::SeqCst) > 0 && self.sockets.any_closed() {
            Box::pin(self.stand_aside()).await;
        }
    }

    async fn stand_aside(&self) {
        let began = Instant::now();
        for turn in 0.. {
            if turn < YIELDS_BEFORE_SLEEPING {
                tokio::task::yield_now().await;
            } else {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
            if !self.sockets.any_closed() || began.elapsed() > LONGEST_DELAY {
                return;
            }
        }
    }
}

impl Watch {
    /// The wait must have ended first.
    pub fn end(self, socket: &TcpStream) {
        self.0.sockets.remove(socket);
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.0.watched.fetch_sub(1, Ordering::SeqCst);
    }
}

#[cfg(target_os = "linux")]
mod kernel {
    use std::io;
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;

    use rustix::event::{PollFd, PollFlags, Timespec, epoll, poll};
    use tokio::net::TcpStream;

    /// Asks the kernel, since what the runtime last heard may be from before a pause.
    pub fn is_closed(socket: &TcpStream) -> bool {
        poll(&mut [PollFd::new(socket, PollFlags::RDHUP)], Some(&Timespec::default())).is_ok_and(|closed| closed > 0)
    }

    pub struct Sockets(OwnedFd);

    impl Sockets {
        pub fn new() -> io::Result<Sockets> {
            Ok(Sockets(epoll::create(epoll::CreateFlags::CLOEXEC)?))
        }

        /// If the kernel has no room for it, the connection still notices its hang-up, only in no set order.
        pub fn add(&self, socket: &TcpStream) {
            let _ = epoll::add(&self.0, socket, epoll::EventData::new_u64(0), epoll::EventFlags::RDHUP);
        }

        pub fn remove(&self, socket: &TcpStream) {
            let _ = epoll::delete(&self.0, socket);
        }

        pub fn any_closed(&self) -> bool {
            let mut event = [MaybeUninit::uninit()];
            epoll::wait(&self.0, &mut event, Some(&Timespec::default())).is_ok_and(|(closed, _)| !closed.is_empty())
        }
    }
}

/// Elsewhere, hang-ups are noticed in no set order.
#[cfg(not(target_os = "linux"))]
mod kernel {
    use futures_util::FutureExt;
    use tokio::io::Interest;
    use tokio::net::TcpStream;

    /// As of the runtime's last look at its sockets.
    pub fn is_closed(socket: &TcpStream) -> bool {
        let readiness = socket.ready(Interest::READABLE).now_or_never();
        readiness.is_some_and(|readiness| readiness.map_or(true, |readiness| readiness.is_read_closed()))
    }

    pub struct Sockets;

    impl Sockets {
        pub fn new() -> std::io::Result<Sockets> {
            Ok(Sockets)
        }

        pub fn add(&self, _: &TcpStream) {}

        pub fn remove(&self, _: &TcpStream) {}

        pub fn any_closed(&self) -> bool {
            false
        }
    }
}
