//! TCP between the simulated machines. What a stream carries is delayed, held up or cut short, but keeps its order.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::RawFd;

use super::scheduler::{Ending, HOSTS, Host, NEVER, ProcessId, Scheduler, Wait};

type SocketId = usize;
type Errno = i32;

/// A lost packet, sent again.
const LONGEST_DELAY: u64 = 300_000_000;

enum Segment {
    Open,
    Opened,
    Data(Vec<u8>),
    End,
    Reset,
}

#[derive(Default)]
struct Socket {
    host: Host,
    port: u16,
    /// `None` until it is accepted.
    process: Option<ProcessId>,
    fd: Option<RawFd>,
    peer: Option<SocketId>,
    /// On their way to it, each with its time of arrival.
    arriving: VecDeque<(u64, Segment)>,
    received: VecDeque<u8>,
    backlog: VecDeque<SocketId>,
    is_open: bool,
    has_ended: bool,
    is_closed: bool,
    error: Option<Errno>,
}

#[derive(Default)]
pub struct Network {
    pub latency: u64,
    /// How many faults hold up what one machine sends to another.
    pub cuts: [[u32; HOSTS]; HOSTS],
    /// A machine with no power does not even refuse.
    pub is_dark: [bool; HOSTS],
    sockets: Vec<Socket>,
    by_fd: BTreeMap<RawFd, SocketId>,
    listeners: BTreeMap<(Host, u16), SocketId>,
    arrivals: BTreeSet<(u64, SocketId)>,
    /// What each runtime watches, with its token.
    watched: BTreeMap<RawFd, (ProcessId, u64)>,
    changed: BTreeSet<RawFd>,
}

impl Network {
    pub fn has(&self, fd: RawFd) -> bool {
        self.by_fd.contains_key(&fd)
    }

    pub fn create(&mut self, process: ProcessId, host: Host) -> RawFd {
        let port = 10_000 + (self.sockets.len() % 50_000) as u16;
        self.sockets.push(Socket { host, port, ..Socket::default() });
        self.adopt(self.sockets.len() - 1, process)
    }

    /// Its descriptor is that of a real socket that leads nowhere. The server asks the real kernel directly whether a
    /// client has hung up, so that one thing is mirrored there.
    fn adopt(&mut self, id: SocketId, process: ProcessId) -> RawFd {
        let fd = unsafe { libc::socket(libc::AF_UNIX, libc::SOCK_DGRAM | libc::SOCK_NONBLOCK, 0) };
        assert!(fd >= 0, "no descriptor is left");
        (self.sockets[id].fd, self.sockets[id].process) = (Some(fd), Some(process));
        self.by_fd.insert(fd, id);
        self.mirror_hang_up(id);
        fd
    }

    fn mirror_hang_up(&self, id: SocketId) {
        if let Socket { fd: Some(fd), has_ended: true, .. } = self.sockets[id] {
            unsafe { libc::shutdown(fd, libc::SHUT_RD) };
        }
    }

    pub fn listen(&mut self, fd: RawFd, port: u16) {
        let id = self.by_fd[&fd];
        self.sockets[id].port = port;
        self.listeners.insert((self.sockets[id].host, port), id);
    }

    pub fn connect(&mut self, scheduler: &mut Scheduler, fd: RawFd, to: SocketAddrV4) {
        let (id, host) = (self.by_fd[&fd], to.ip().octets()[3].into());
        self.sockets[id].peer = Some(self.sockets.len());
        self.sockets.push(Socket { host, port: to.port(), peer: Some(id), ..Socket::default() });
        self.transmit(scheduler, id, Segment::Open);
    }

    pub fn accept(&mut self, fd: RawFd, process: ProcessId) -> Result<RawFd, Errno> {
        let id = self.sockets[self.by_fd[&fd]].backlog.pop_front().ok_or(libc::EAGAIN)?;
        Ok(self.adopt(id, process))
    }

    pub fn address(&self, fd: RawFd, of_peer: bool) -> SocketAddrV4 {
        let id = self.by_fd[&fd];
        let socket = &self.sockets[self.sockets[id].peer.filter(|_| of_peer).unwrap_or(id)];
        SocketAddrV4::new(Ipv4Addr::new(127, 0, 1, socket.host as u8), socket.port)
    }

    pub fn error(&self, fd: RawFd) -> Option<Errno> {
        self.sockets[self.by_fd[&fd]].error
    }

    /// The bytes may arrive in two parts.
    pub fn send(&mut self, scheduler: &mut Scheduler, fd: RawFd, bytes: &[u8]) -> Result<usize, Errno> {
        self.error(fd).map_or(Ok(()), Err)?;
        bytes.iter().take(256).for_each(|byte| scheduler.digest((*byte).into()));
        let cut = if scheduler.random.u8(..20) == 0 { scheduler.random.usize(..=bytes.len()) } else { 0 };
        for part in [&bytes[..cut], &bytes[cut..]].into_iter().filter(|part| !part.is_empty()) {
            self.transmit(scheduler, self.by_fd[&fd], Segment::Data(part.into()));
        }
        Ok(bytes.len())
    }

    pub fn receive(&mut self, fd: RawFd, out: &mut [u8], only_peeks: bool) -> Result<usize, Errno> {
        let socket = &mut self.sockets[self.by_fd[&fd]];
        let length = out.len().min(socket.received.len());
        if length == 0 {
            return socket.error.or((!socket.has_ended).then_some(libc::EAGAIN)).map_or(Ok(0), Err);
        }
        out[..length].copy_from_slice(&socket.received.make_contiguous()[..length]);
        if !only_peeks {
            socket.received.drain(..length);
        }
        Ok(length)
    }

    pub fn shut_down(&mut self, scheduler: &mut Scheduler, fd: RawFd) {
        self.transmit(scheduler, self.by_fd[&fd], Segment::End);
    }

    /// For any descriptor. Its owner closes the real one.
    pub fn close(&mut self, scheduler: &mut Scheduler, fd: RawFd, is_silent: bool) {
        self.unwatch(fd);
        let Some(id) = self.by_fd.remove(&fd) else { return };
        self.listeners.retain(|_, listener| *listener != id);
        for id in std::mem::take(&mut self.sockets[id].backlog).into_iter().chain([id]) {
            let socket = &mut self.sockets[id];
            (socket.fd, socket.is_closed) = (None, true);
            let last = if socket.received.is_empty() { Segment::End } else { Segment::Reset };
            match socket.peer {
                // The rest had not left the machine.
                Some(peer) if is_silent => {
                    let arriving = &mut self.sockets[peer].arriving;
                    arriving.truncate(scheduler.random.usize(..=arriving.len()));
                }
                _ => self.transmit(scheduler, id, last),
            }
        }
    }

    pub fn remove_process(&mut self, scheduler: &mut Scheduler, process: ProcessId, ending: Ending) {
        let own = self.sockets.iter().filter(|socket| socket.process == Some(process));
        for fd in own.filter_map(|socket| socket.fd).collect::<Vec<_>>() {
            self.close(scheduler, fd, ending == Ending::PowerCut);
            unsafe { libc::close(fd) };
        }
        self.is_dark[scheduler.processes[process].host] = ending == Ending::PowerCut;
    }

    /// Resets about half of a machine's streams, and loses what they were carrying.
    pub fn sever(&mut self, scheduler: &mut Scheduler, host: Host) {
        for id in self.by_fd.values().copied().collect::<Vec<_>>() {
            let Socket { host: own, peer: Some(peer), is_open: true, .. } = self.sockets[id] else { continue };
            if own == host && scheduler.random.bool() {
                for (from, to) in [(id, peer), (peer, id)] {
                    self.sockets[to].arriving.clear();
                    self.transmit(scheduler, from, Segment::Reset);
                }
            }
        }
    }

    fn transmit(&mut self, scheduler: &mut Scheduler, from: SocketId, segment: Segment) {
        let Some(to) = self.sockets[from].peer else { return };
        let arriving = &mut self.sockets[to].arriving;
        let time = scheduler.now + scheduler.delay(self.latency, 500, LONGEST_DELAY);
        let time = arriving.back().map_or(time, |(last, _)| time.max(*last));
        arriving.push_back((time, segment));
        self.arrivals.insert((time, to));
    }

    /// Tries again with all that has been held up.
    pub fn retransmit(&mut self, scheduler: &mut Scheduler) {
        for (id, _) in self.sockets.iter().enumerate().filter(|(_, socket)| !socket.arriving.is_empty()) {
            self.arrivals.insert((scheduler.now + scheduler.random.u64(..LONGEST_DELAY), id));
        }
    }

    pub fn next_arrival(&self) -> u64 {
        self.arrivals.first().map_or(NEVER, |(time, _)| *time)
    }

    pub fn deliver_next(&mut self, scheduler: &mut Scheduler) {
        let Some((_, id)) = self.arrivals.pop_first() else { return };
        let (from, to) = (self.sockets[self.sockets[id].peer.unwrap_or(id)].host, self.sockets[id].host);
        while self.cuts[from][to] == 0
            && !self.is_dark[to]
            && let Some((_, segment)) = self.sockets[id].arriving.pop_front_if(|(time, _)| *time <= scheduler.now)
        {
            self.deliver(scheduler, id, segment);
        }
    }

    fn deliver(&mut self, scheduler: &mut Scheduler, id: SocketId, segment: Segment) {
        let socket = &mut self.sockets[id];
        let mut changed = id;
        match segment {
            Segment::Open if let Some(&listener) = self.listeners.get(&(socket.host, socket.port)) => {
                (socket.is_open, changed) = (true, listener);
                self.sockets[listener].backlog.push_back(id);
                self.transmit(scheduler, id, Segment::Opened);
            }
            Segment::Open => self.transmit(scheduler, id, Segment::Reset),
            Segment::Opened | Segment::Data(_) if socket.is_closed => self.transmit(scheduler, id, Segment::Reset),
            Segment::Opened => socket.is_open = true,
            Segment::Data(_) if socket.has_ended => {}
            Segment::Data(bytes) => socket.received.extend(&bytes),
            Segment::End => socket.has_ended = true,
            Segment::Reset => {
                socket.has_ended = true;
                socket.error = Some(if socket.is_open { libc::ECONNRESET } else { libc::ECONNREFUSED });
            }
        }
        self.mirror_hang_up(id);
        if let Some(fd) = self.sockets[changed].fd {
            self.notify(scheduler, fd);
        }
    }

    pub fn watch(&mut self, scheduler: &mut Scheduler, fd: RawFd, process: ProcessId, token: u64) {
        self.watched.insert(fd, (process, token));
        if self.has(fd) {
            self.notify(scheduler, fd);
        }
    }

    pub fn unwatch(&mut self, fd: RawFd) {
        self.watched.remove(&fd);
        self.changed.remove(&fd);
    }

    /// Says whether anyone watches it.
    pub fn notify(&mut self, scheduler: &mut Scheduler, fd: RawFd) -> bool {
        let Some(&(process, _)) = self.watched.get(&fd) else { return false };
        self.changed.insert(fd);
        scheduler.wake(Wait::Sockets(process), 1);
        true
    }

    /// The tokens and flags of what has changed, as an edge-triggered `epoll` gives them.
    pub fn events(&mut self, process: ProcessId, most: usize) -> Vec<(u64, i32)> {
        let changed: Vec<_> = self.changed.extract_if(.., |fd| self.watched[fd].0 == process).take(most).collect();
        let events = changed.iter().map(|fd| (self.watched[fd].1, self.flags(*fd)));
        events.filter(|(_, flags)| *flags != 0).collect()
    }

    fn flags(&self, fd: RawFd) -> i32 {
        // Whatever else a runtime watches is there to wake it.
        let Some(socket) = self.by_fd.get(&fd).map(|id| &self.sockets[*id]) else { return libc::EPOLLIN };
        let flags = [
            (!socket.received.is_empty() || !socket.backlog.is_empty(), libc::EPOLLIN),
            (socket.is_open, libc::EPOLLOUT),
            (socket.has_ended, libc::EPOLLIN | libc::EPOLLRDHUP),
            (socket.error.is_some(), libc::EPOLLOUT | libc::EPOLLERR | libc::EPOLLHUP),
        ];
        flags.into_iter().filter(|(is_set, _)| *is_set).fold(0, |all, (_, flags)| all | flags)
    }
}
