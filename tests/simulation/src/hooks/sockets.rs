//! Sockets that never block, and the `epoll` that waits for them.

use std::ffi::c_int;
use std::net::SocketAddrV4;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use libc::{epoll_event, iovec, msghdr, sockaddr_in, socklen_t};

use super::define::{fail, hooks};
use crate::kernel::{Inside, NEVER, Wait};

fn own(inside: &Inside, fd: c_int) -> Option<()> {
    inside.network.has(fd).then_some(())
}

fn address_at(address: *const sockaddr_in) -> SocketAddrV4 {
    let address = unsafe { *address };
    SocketAddrV4::new(u32::from_be(address.sin_addr.s_addr).into(), u16::from_be(address.sin_port))
}

fn name(inside: &Inside, fd: c_int, of_peer: bool, out: *mut sockaddr_in, length: *mut socklen_t) -> Option<c_int> {
    own(inside, fd)?;
    let address = inside.network.address(fd, of_peer);
    let (sin_addr, sin_port) = (libc::in_addr { s_addr: address.ip().to_bits().to_be() }, address.port().to_be());
    unsafe {
        *out = sockaddr_in { sin_family: libc::AF_INET as _, sin_port, sin_addr, sin_zero: [0; 8] };
        *length = size_of::<sockaddr_in>() as socklen_t;
    }
    Some(0)
}

fn send_parts(inside: &mut Inside, fd: c_int, parts: *const iovec, count: usize) -> Option<isize> {
    own(inside, fd)?;
    let parts = unsafe { from_raw_parts(parts, count) }.iter().filter(|part| part.iov_len > 0);
    let parts: Vec<&[u8]> = parts.map(|part| unsafe { from_raw_parts(part.iov_base.cast(), part.iov_len) }).collect();
    let kernel = &mut **inside;
    let sent = kernel.network.send(&mut kernel.scheduler, fd, &parts.concat());
    inside.burn_fuse();
    Some(sent.map_or_else(fail, |length| length as isize))
}

hooks! {
    fn socket(inside, _family: c_int, _kind: c_int, _protocol: c_int) -> c_int {
        let (process, host) = (inside.caller.process, inside.host());
        Some(inside.network.create(process, host))
    }

    fn bind(inside, fd: c_int, address: *const sockaddr_in, _length: socklen_t) -> c_int {
        own(inside, fd)?;
        inside.network.listen(fd, address_at(address).port());
        Some(0)
    }

    fn listen(inside, fd: c_int, _backlog: c_int) -> c_int {
        own(inside, fd).map(|()| 0)
    }

    fn setsockopt(inside, fd: c_int, _level: c_int, _name: c_int, _value: *const u8, _length: socklen_t) -> c_int {
        own(inside, fd).map(|()| 0)
    }

    fn getsockopt(inside, fd: c_int, level: c_int, option: c_int, out: *mut c_int, _length: *mut socklen_t) -> c_int {
        own(inside, fd).filter(|()| (level, option) == (libc::SOL_SOCKET, libc::SO_ERROR))?;
        unsafe { *out = inside.network.error(fd).unwrap_or(0) };
        Some(0)
    }

    fn connect(inside, fd: c_int, address: *const sockaddr_in, _length: socklen_t) -> c_int {
        own(inside, fd)?;
        let kernel = &mut **inside;
        kernel.network.connect(&mut kernel.scheduler, fd, address_at(address));
        Some(fail(libc::EINPROGRESS))
    }

    fn accept4(inside, fd: c_int, out: *mut sockaddr_in, length: *mut socklen_t, _flags: c_int) -> c_int {
        own(inside, fd)?;
        let process = inside.caller.process;
        match inside.network.accept(fd, process) {
            Ok(accepted) => name(inside, accepted, true, out, length).map(|_| accepted),
            Err(errno) => Some(fail(errno)),
        }
    }

    fn getsockname(inside, fd: c_int, out: *mut sockaddr_in, length: *mut socklen_t) -> c_int {
        name(inside, fd, false, out, length)
    }

    fn getpeername(inside, fd: c_int, out: *mut sockaddr_in, length: *mut socklen_t) -> c_int {
        name(inside, fd, true, out, length)
    }

    fn send(inside, fd: c_int, bytes: *mut u8, length: usize, _flags: c_int) -> isize {
        send_parts(inside, fd, &iovec { iov_base: bytes.cast(), iov_len: length }, 1)
    }

    fn writev(inside, fd: c_int, parts: *const iovec, count: c_int) -> isize {
        send_parts(inside, fd, parts, count as usize)
    }

    fn sendmsg(inside, fd: c_int, message: *const msghdr, _flags: c_int) -> isize {
        let message = unsafe { &*message };
        send_parts(inside, fd, message.msg_iov, message.msg_iovlen)
    }

    fn recv(inside, fd: c_int, out: *mut u8, length: usize, flags: c_int) -> isize {
        own(inside, fd)?;
        let out = unsafe { from_raw_parts_mut(out, length) };
        Some(inside.network.receive(fd, out, flags & libc::MSG_PEEK != 0).map_or_else(fail, |length| length as isize))
    }

    fn shutdown(inside, fd: c_int, _how: c_int) -> c_int {
        own(inside, fd)?;
        let kernel = &mut **inside;
        kernel.network.shut_down(&mut kernel.scheduler, fd);
        Some(0)
    }

    // This is how one thread wakes another's runtime.
    fn write(inside, fd: c_int, _bytes: *const u8, length: usize) -> isize {
        let kernel = &mut **inside;
        kernel.network.notify(&mut kernel.scheduler, fd).then_some(length as isize)
    }

    fn epoll_ctl(inside, _epoll: c_int, operation: c_int, fd: c_int, event: *mut epoll_event) -> c_int {
        let (process, kernel) = (inside.caller.process, &mut **inside);
        match operation {
            libc::EPOLL_CTL_DEL => kernel.network.unwatch(fd),
            _ => kernel.network.watch(&mut kernel.scheduler, fd, process, unsafe { *event }.u64),
        }
        Some(0)
    }

    fn epoll_wait(inside, _epoll: c_int, out: *mut epoll_event, most: c_int, milliseconds: c_int) -> c_int {
        let process = inside.caller.process;
        let mut events = inside.network.events(process, most as usize);
        if events.is_empty() {
            let until = u64::try_from(milliseconds).map_or(NEVER, |time| inside.scheduler.soon() + time * 1_000_000);
            inside.wait(Wait::Sockets(process), until);
            events = inside.network.events(process, most as usize);
        }
        for (place, (token, flags)) in events.iter().enumerate() {
            unsafe { *out.add(place) = epoll_event { events: *flags as u32, u64: *token } };
        }
        Some(events.len() as c_int)
    }
}
