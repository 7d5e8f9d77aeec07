//! Reads the record batches of a Fetch response, in all three message formats and in bounded memory.

mod batch;
mod compression;
mod reader;
mod stream;
#[cfg(test)]
pub(super) mod test_log;
#[cfg(test)]
mod tests;

pub use batch::{AbortedTransaction, Batch, BatchList, SequenceRun, parse_batches};
pub use reader::{MAX_DECOMPRESSED_BYTES, RecordDetail, RecordReader};
