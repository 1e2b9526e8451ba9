//! How one simulated thread stops and another goes on. A run does this some 30,000 times.

pub use self::platform::Turn;

/// One real thread runs them all, by taking on each one's stack and thread-local values.
#[cfg(target_arch = "x86_64")]
mod platform {
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::SeqCst;

    const ARCH_SET_FS: u32 = 0x1002;

    /// Where the thread's stack ended when it stopped. Zero until it has started.
    #[derive(Default)]
    pub struct Turn(AtomicUsize);

    impl Turn {
        /// A new thread's first act.
        pub fn wait(&self) {
            unsafe { switch(self.0.as_ptr(), 0) };
        }

        /// Returns when the turn comes back.
        pub fn pass(&self, next: &Turn) {
            while next.0.load(SeqCst) == 0 {
                std::thread::yield_now();
            }
            unsafe { switch(self.0.as_ptr(), next.0.load(SeqCst)) };
        }
    }

    /// With no `next`, the real thread sleeps for ever, and never touches its stack again.
    #[unsafe(naked)]
    unsafe extern "C" fn switch(own: *mut usize, next: usize) {
        std::arch::naked_asm!(
            "push rbp; push rbx; push r12; push r13; push r14; push r15; push qword ptr fs:[0]",
            "mov [rdi], rsp",
            "test rsi, rsi; jz 2f",
            "mov rsp, rsi",
            "pop rsi; mov edi, {set_fs}; mov eax, {arch_prctl}; syscall",
            "pop r15; pop r14; pop r13; pop r12; pop rbx; pop rbp; ret",
            "2: mov eax, {pause}; syscall; jmp 2b",
            set_fs = const ARCH_SET_FS,
            arch_prctl = const libc::SYS_arch_prctl,
            pause = const libc::SYS_pause,
        )
    }
}

/// Each real thread sleeps until its turn, which is slower.
#[cfg(not(target_arch = "x86_64"))]
mod platform {
    use std::sync::atomic::AtomicU32;
    use std::sync::atomic::Ordering::SeqCst;

    #[derive(Default)]
    pub struct Turn(AtomicU32);

    impl Turn {
        pub fn wait(&self) {
            while self.0.swap(0, SeqCst) == 0 {
                self.futex(libc::FUTEX_WAIT, 0);
            }
        }

        pub fn pass(&self, next: &Turn) {
            next.0.store(1, SeqCst);
            next.futex(libc::FUTEX_WAKE, 1);
            self.wait();
        }

        fn futex(&self, operation: i32, value: u32) {
            let operation = operation | libc::FUTEX_PRIVATE_FLAG;
            unsafe { libc::syscall(libc::SYS_futex, self.0.as_ptr(), operation, value, 0usize) };
        }
    }
}
