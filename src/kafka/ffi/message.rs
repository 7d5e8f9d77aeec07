//! Reads librdkafka's messages without copying them.

use std::ffi::{CStr, c_int, c_void};
use std::marker::PhantomData;
use std::ptr;

use super::{check_error_code, rd, read_error_code, to_slice};
use crate::model::{Offset, Partition, Reason, Record, Timestamp};

#[derive(Clone, Copy)]
pub enum Event<'a> {
    Record {
        record: Record<'a>,
        headers: Headers<'a>,
        /// Negative if the record's format has none.
        leader_epoch: i32,
    },
    /// The end of the partition, at the last stable offset.
    Eof(Offset),
    /// The batch that starts at this offset cannot be decompressed or parsed. librdkafka fetches it
    /// again indefinitely.
    UnreadableBatch(Offset),
    /// After `OutOfRange`, which also reports a truncation, the partition delivers nothing.
    Failed(Reason),
}

/// A record's headers, parsed lazily.
#[derive(Clone, Copy)]
pub struct Headers<'a>(*const rd::rd_kafka_message_t, PhantomData<&'a ()>);

impl<'a> Headers<'a> {
    fn parse_headers(self) -> Option<*const rd::rd_kafka_headers_t> {
        let mut headers = ptr::null_mut();
        // SAFETY: the message lives for `'a`.
        let code = unsafe { rd::rd_kafka_message_headers(self.0, &mut headers) };
        (code as c_int == 0).then_some(headers.cast_const())
    }

    /// Returns the value of the last header called `name`.
    pub fn get_last_header(self, name: &CStr) -> Option<&'a [u8]> {
        let (headers, mut value, mut size) = (self.parse_headers()?, ptr::null(), 0);
        // SAFETY: the message lives for `'a`, and owns the headers and their values.
        unsafe {
            let code = rd::rd_kafka_header_get_last(headers, name.as_ptr(), &mut value, &mut size);
            (code as c_int == 0 && !value.is_null()).then(|| to_slice(value.cast(), size))
        }
    }

    /// Returns the total size of the values.
    pub(super) fn count_bytes(self) -> usize {
        let get_size = |headers, index| {
            let (mut name, mut value, mut size) = (ptr::null(), ptr::null(), 0);
            // SAFETY: the message lives for `'a`, and owns the headers.
            let code = unsafe {
                rd::rd_kafka_header_get_all(headers, index, &mut name, &mut value, &mut size)
            };
            (code as c_int == 0).then_some(size)
        };
        self.parse_headers().map_or(0, |headers| {
            (0..).map_while(|index| get_size(headers, index)).sum()
        })
    }
}

/// # Safety
/// `message` lives for `'a`.
#[inline]
pub(super) unsafe fn to_event<'a>(
    message: *const rd::rd_kafka_message_t,
) -> Option<(Partition, Event<'a>)> {
    // SAFETY: `message` is valid, and it owns its key and payload.
    unsafe {
        let partition = Partition((*message).partition.try_into().ok()?);
        let offset = Offset((*message).offset);
        let code = read_error_code(&raw const (*message).err);
        if code != 0 {
            return Some((partition, convert_error(code, offset)?));
        }
        let to_bytes =
            |data: *mut c_void, size| (!data.is_null()).then(|| to_slice(data.cast(), size));
        let timestamp = rd::rd_kafka_message_timestamp(message, ptr::null_mut());
        let event = Event::Record {
            record: Record {
                partition,
                offset,
                timestamp: (timestamp >= 0).then_some(Timestamp(timestamp)),
                key: to_bytes((*message).key, (*message).key_len),
                payload: to_bytes((*message).payload, (*message).len),
            },
            headers: Headers(message, PhantomData),
            leader_epoch: rd::rd_kafka_message_leader_epoch(message),
        };
        Some((partition, event))
    }
}

fn convert_error(code: c_int, offset: Offset) -> Option<Event<'static>> {
    use rd::rd_kafka_resp_err_t::{self as Code, *};
    Some(match Code::try_from(code) {
        Ok(RD_KAFKA_RESP_ERR__PARTITION_EOF) => Event::Eof(offset),
        Ok(
            RD_KAFKA_RESP_ERR__BAD_COMPRESSION
            | RD_KAFKA_RESP_ERR__BAD_MSG
            | RD_KAFKA_RESP_ERR__NOT_IMPLEMENTED,
        ) => Event::UnreadableBatch(offset),
        _ => Event::Failed(check_error_code(code).err()?),
    })
}
