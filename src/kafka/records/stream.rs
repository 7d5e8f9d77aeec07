//! Reads the fields of records from a stream, and skips those that are not needed.

use std::io::BufRead;

use anyhow::{bail, ensure};

use super::batch::Batch;

/// The fields that precede a record's key.
pub struct RecordPrefix {
    /// The stream position at which the next record starts.
    pub end_position: u64,
    /// Relative to the batch, except with magic 0 and in an uncompressed message with magic 1.
    pub offset: i64,
    pub timestamp: i64,
}

pub struct RecordStream<'a, R> {
    input: R,
    batch: &'a Batch<'a>,
    /// The initial position plus the number of bytes consumed.
    pub position: u64,
}

impl<'a, R: BufRead> RecordStream<'a, R> {
    /// `input` is the decompressed body of `batch`.
    pub fn new(input: R, batch: &'a Batch<'a>, position: u64) -> Self {
        Self {
            input,
            batch,
            position,
        }
    }

    /// Returns `None` at the end of a set of old-format messages.
    pub fn read_prefix(&mut self) -> anyhow::Result<Option<RecordPrefix>> {
        let (end_position, offset, timestamp);
        if self.batch.magic == 2 {
            end_position = self.read_end_position()?;
            let [_attributes] = self.read_array()?;
            timestamp = self.batch.base_timestamp.wrapping_add(self.read_varint()?);
            offset = self.read_varint()?;
        } else if self.input.fill_buf()?.is_empty() {
            return Ok(None);
        } else {
            offset = i64::from_be_bytes(self.read_array()?);
            end_position = self.read_end_position()?;
            let [_checksum @ .., magic, _attributes] = self.read_array::<6>()?;
            timestamp = match magic {
                0 => -1,
                _ => i64::from_be_bytes(self.read_array()?),
            };
        }
        Ok(Some(RecordPrefix {
            end_position,
            offset,
            timestamp: self.batch.get_append_timestamp().unwrap_or(timestamp),
        }))
    }

    fn read_end_position(&mut self) -> anyhow::Result<u64> {
        let length = self.read_length(u64::MAX)?;
        Ok(self.position + length.unwrap_or(0) as u64)
    }

    /// Reads the length of a field that ends at or before `end_position`. `None` means null.
    pub fn read_length(&mut self, end_position: u64) -> anyhow::Result<Option<usize>> {
        let length = match self.batch.magic {
            2 => i32::try_from(self.read_varint()?)?,
            _ => i32::from_be_bytes(self.read_array()?),
        };
        let length = usize::try_from(length).ok();
        ensure!(
            self.position + length.unwrap_or(0) as u64 <= end_position,
            "a field exceeds its record's length"
        );
        Ok(length)
    }

    /// Replaces the content of `buffer` with the next `length` bytes.
    pub fn read_bytes(&mut self, length: usize, buffer: &mut Vec<u8>) -> anyhow::Result<()> {
        buffer.resize(length, 0);
        self.position += length as u64;
        Ok(self.input.read_exact(buffer)?)
    }

    /// Discards the bytes before `position`. Fails without reading if it exceeds `max_position`.
    pub fn skip_to_position(&mut self, position: u64, max_position: u64) -> anyhow::Result<()> {
        ensure!(self.position <= position, "invalid record length");
        ensure!(
            position <= max_position,
            "the decompressed size exceeds {max_position} bytes"
        );
        while self.position < position {
            let size = (self.input.fill_buf()?.len() as u64).min(position - self.position);
            ensure!(size > 0, "the batch ends within a record");
            self.input.consume(size as usize);
            self.position += size;
        }
        Ok(())
    }

    fn read_array<const N: usize>(&mut self) -> anyhow::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.input.read_exact(&mut bytes)?;
        self.position += N as u64;
        Ok(bytes)
    }

    /// Reads a zigzag-encoded integer.
    fn read_varint(&mut self) -> anyhow::Result<i64> {
        let mut value = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let [byte] = self.read_array()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok((value >> 1).cast_signed() ^ -(value & 1).cast_signed());
            }
        }
        bail!("a varint exceeds 10 bytes")
    }
}
