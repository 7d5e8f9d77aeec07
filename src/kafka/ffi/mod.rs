//! `unsafe` bindings for the librdkafka functions that the rdkafka crate omits or wraps
//! incorrectly.
#![allow(unsafe_code)]

mod callbacks;
pub mod consumer;
mod handle;
mod leaders;
mod message;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod monotonic_wait;
mod queue_gate;
mod scheduling;
mod trust;

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr::NonNull;

pub use handle::Handle;
use rdkafka::bindings as rd;
pub use scheduling::set_batch_scheduling;

use crate::model::Reason;

/// A librdkafka object with the function that frees it.
struct Owned<T> {
    pointer: NonNull<T>,
    destroy: unsafe extern "C" fn(*mut T),
}

impl<T> Owned<T> {
    /// # Safety
    /// `pointer` is null, or is owned by the caller and freed by `destroy`.
    unsafe fn new(pointer: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Option<Self> {
        NonNull::new(pointer).map(|pointer| Self { pointer, destroy })
    }

    /// Like `new`, for a `pointer` from a constructor that aborts instead of returning null.
    unsafe fn new_non_null(pointer: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Self {
        // SAFETY: the caller guarantees the preconditions above.
        unsafe { Self::new(pointer, destroy) }.expect("librdkafka allocates or aborts")
    }

    fn as_ptr(&self) -> *mut T {
        self.pointer.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: `new` requires that `destroy` frees `pointer`, and `drop` runs once.
        unsafe { (self.destroy)(self.as_ptr()) }
    }
}

// SAFETY: librdkafka objects have no thread affinity.
unsafe impl<T> Send for Owned<T> {}

/// # Safety
/// `pointer` is null, or a C string that lives for `'a`.
unsafe fn to_text<'a>(pointer: *const c_char) -> Cow<'a, str> {
    if pointer.is_null() {
        return "".into();
    }
    // SAFETY: the caller guarantees the preconditions above.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy()
}

/// # Safety
/// `pointer` is null, or points to `count` items that live for `'a`.
unsafe fn to_slice<'a, T>(pointer: *const T, count: impl TryInto<usize>) -> &'a [T] {
    match count.try_into() {
        // SAFETY: the caller guarantees the preconditions above.
        Ok(count) if !pointer.is_null() => unsafe { std::slice::from_raw_parts(pointer, count) },
        _ => &[],
    }
}

/// Returns `NotFound` if `name` contains a NUL byte, which a C string cannot represent.
fn to_c_string(name: &str) -> Result<CString, Reason> {
    CString::new(name).map_err(|_| Reason::NotFound)
}

/// Reads `field` as a `c_int`, because its value may not be a variant of the enum.
///
/// # Safety
/// `field` is valid for reads.
unsafe fn read_error_code(field: *const rd::rd_kafka_resp_err_t) -> c_int {
    // SAFETY: the caller guarantees that `field` is valid, and the enum is a C int.
    unsafe { field.cast::<c_int>().read() }
}

fn check_error_code(code: c_int) -> Result<(), Reason> {
    use rd::rd_kafka_resp_err_t::{self as Code, *};
    Err(match Code::try_from(code).map_err(|_| Reason::Other)? {
        RD_KAFKA_RESP_ERR_NO_ERROR => return Ok(()),
        RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED
        | RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED => Reason::Denied,
        RD_KAFKA_RESP_ERR__AUTHENTICATION
        | RD_KAFKA_RESP_ERR__SSL
        | RD_KAFKA_RESP_ERR_SASL_AUTHENTICATION_FAILED => Reason::Authentication,
        RD_KAFKA_RESP_ERR__TIMED_OUT
        | RD_KAFKA_RESP_ERR__TIMED_OUT_QUEUE
        | RD_KAFKA_RESP_ERR__PARTIAL
        | RD_KAFKA_RESP_ERR_REQUEST_TIMED_OUT => Reason::Timeout,
        RD_KAFKA_RESP_ERR__TRANSPORT
        | RD_KAFKA_RESP_ERR__RESOLVE
        | RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN
        | RD_KAFKA_RESP_ERR__DESTROY_BROKER => Reason::Unreachable,
        RD_KAFKA_RESP_ERR__NOENT
        | RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE
        | RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION
        | RD_KAFKA_RESP_ERR_FENCED_LEADER_EPOCH
        | RD_KAFKA_RESP_ERR_UNKNOWN_LEADER_EPOCH
        | RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE => Reason::NoLeader,
        RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART
        | RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_ID
        | RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC
        | RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION => Reason::NotFound,
        RD_KAFKA_RESP_ERR_OFFSET_OUT_OF_RANGE | RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET => {
            Reason::OutOfRange
        }
        RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE | RD_KAFKA_RESP_ERR_UNSUPPORTED_VERSION => {
            Reason::Unsupported
        }
        _ => Reason::Other,
    })
}
