//! An `LD_PRELOAD` library for 64-bit glibc that adds an offset to `CLOCK_REALTIME`. The offset is
//! an `i64` of seconds in the file `FAKE_CLOCK_OFFSET_FILE`. Nothing here allocates, since jemalloc
//! reads the clock.

use std::ffi::{c_char, c_int, c_void};
use std::sync::OnceLock;

/// `timespec` or `timeval`: seconds, then the fraction.
type Timespec = [i64; 2];

const CLOCK_REALTIME: c_int = 0;
const ETIMEDOUT: c_int = 110;

unsafe extern "C" {
    fn getenv(name: *const c_char) -> *const c_char;
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn pread(descriptor: c_int, buffer: *mut i64, size: usize, position: i64) -> isize;
    fn __clock_gettime(clock: c_int, time: *mut Timespec) -> c_int;
    fn pthread_cond_timedwait(cond: *mut c_void, mutex: *mut c_void, end: &Timespec) -> c_int;
}

fn read_offset() -> i64 {
    static DESCRIPTOR: OnceLock<c_int> = OnceLock::new();
    let open_file = || unsafe { open(getenv(c"FAKE_CLOCK_OFFSET_FILE".as_ptr()), 0) };
    let mut offset = 0;
    unsafe { pread(*DESCRIPTOR.get_or_init(open_file), &mut offset, 8, 0) };
    offset
}

#[unsafe(no_mangle)]
extern "C" fn clock_gettime(clock: c_int, time: &mut Timespec) -> c_int {
    let result = unsafe { __clock_gettime(clock, time) };
    if clock == CLOCK_REALTIME {
        time[0] += read_offset();
    }
    result
}

#[unsafe(no_mangle)]
extern "C" fn gettimeofday(time: &mut Timespec, _zone: *mut c_void) -> c_int {
    let result = clock_gettime(CLOCK_REALTIME, time);
    time[1] /= 1000;
    result
}

/// As in the kernel, a backward step extends a wait that is in progress.
#[unsafe(no_mangle)]
extern "C" fn cnd_timedwait(cond: *mut c_void, mutex: *mut c_void, end: &Timespec) -> c_int {
    loop {
        let offset = read_offset();
        match unsafe { pthread_cond_timedwait(cond, mutex, &[end[0] - offset, end[1]]) } {
            ETIMEDOUT if read_offset() < offset => {}
            ETIMEDOUT => return 4,
            _ => return 0,
        }
    }
}
