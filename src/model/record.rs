use super::{Offset, Partition, Timestamp};

/// A fetched record, borrowed from the client's buffer.
///
/// Does not implement `Debug`, so that a key or payload cannot be logged by accident.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub partition: Partition,
    pub offset: Offset,
    pub timestamp: Option<Timestamp>,
    pub key: Option<&'a [u8]>,
    /// `None` for a tombstone.
    pub payload: Option<&'a [u8]>,
}

/// A [`Record`] without the content of its payload.
#[derive(Clone, Copy)]
pub struct RecordSummary<'a> {
    pub partition: Partition,
    pub offset: Offset,
    pub timestamp: Option<Timestamp>,
    pub key: Option<&'a [u8]>,
    /// `None` for a tombstone.
    pub payload_length: Option<usize>,
}

impl RecordSummary<'_> {
    /// Returns the size of the key and the payload, in bytes.
    pub fn get_size(&self) -> usize {
        self.key.map_or(0, <[u8]>::len) + self.payload_length.unwrap_or(0)
    }
}

impl<'a> From<&Record<'a>> for RecordSummary<'a> {
    fn from(record: &Record<'a>) -> Self {
        Self {
            partition: record.partition,
            offset: record.offset,
            timestamp: record.timestamp,
            key: record.key,
            payload_length: record.payload.map(<[u8]>::len),
        }
    }
}

/// True if `key` is empty or all spaces. Other whitespace bytes, such as 9 or 10, may be binary
/// integers.
pub fn is_blank(key: &[u8]) -> bool {
    key.iter().all(|byte| *byte == b' ')
}
