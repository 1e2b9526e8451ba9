//! How a function of the C library is replaced.

/// Each body gets the kernel and gives an `Option`. With `None`, the real function is called.
///
/// Variadic functions are declared with all that they may take, which Linux passes in the same registers.
macro_rules! hooks {
    ($(fn $name:ident($inside:ident $(, $argument:ident: $kind:ty)*) -> $result:ty $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $kind),*) -> $result {
            use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
            static REAL: AtomicPtr<libc::c_void> = AtomicPtr::new(std::ptr::null_mut());

            let simulated = |$inside: &mut $crate::kernel::Inside| -> Option<$result> { $body };
            if let Some(result) = $crate::kernel::enter().and_then(|mut inside| simulated(&mut inside)) {
                return result;
            }
            if REAL.load(Relaxed).is_null() {
                let name = concat!(stringify!($name), "\0");
                REAL.store(unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast()) }, Relaxed);
            }
            type Real = unsafe extern "C" fn($($kind),*) -> $result;
            unsafe { std::mem::transmute::<*mut libc::c_void, Real>(REAL.load(Relaxed))($($argument),*) }
        }
    )*};
}

pub(super) use hooks;

/// Fails as C does.
pub(super) fn fail<T: From<i8>>(errno: i32) -> T {
    unsafe { *libc::__errno_location() = errno };
    T::from(-1)
}
