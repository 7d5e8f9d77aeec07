//! Encodes record batches for tests, in every message format and codec.

use std::io::Write;
use std::ops::Range;

use bytes::BufMut;
use lz4_flex::frame::{FrameEncoder, FrameInfo};

pub const LOG_APPEND_TIME: u16 = 0x08;
pub const TRANSACTIONAL: u16 = 0x10;
pub const CONTROL: u16 = 0x20;
pub const DELETE_HORIZON: u16 = 0x40;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Codec {
    None,
    Gzip,
    RawSnappy,
    Xerial,
    /// With or without the optional checksums and content size.
    Lz4(bool),
    /// With a content size.
    Zstd,
    /// Without a content size, and with this window log.
    StreamedZstd(u32),
}

impl Codec {
    pub const ALL: [Self; 9] = [
        Self::None,
        Self::Gzip,
        Self::RawSnappy,
        Self::Xerial,
        Self::Lz4(false),
        Self::Lz4(true),
        Self::Zstd,
        Self::StreamedZstd(21),
        Self::StreamedZstd(27),
    ];

    /// Returns the codec's value in a batch's attributes, and the compressed `input`.
    fn compress_bytes(self, input: &[u8]) -> (u16, Vec<u8>) {
        let compress_snappy = |block| snap::raw::Encoder::new().compress_vec(block).unwrap();
        match self {
            Self::None => (0, input.to_vec()),
            Self::Gzip => {
                let level = flate2::Compression::fast();
                let mut encoder = flate2::write::GzEncoder::new(Vec::new(), level);
                encoder.write_all(input).unwrap();
                (1, encoder.finish().unwrap())
            }
            Self::RawSnappy => (2, compress_snappy(input)),
            Self::Xerial => {
                let mut output = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01".to_vec();
                for block in input.chunks(1000).map(compress_snappy) {
                    output.put_u32(block.len() as u32);
                    output.extend(block);
                }
                (2, output)
            }
            Self::Lz4(has_options) => {
                let mut info = FrameInfo::new();
                (info.block_checksums, info.content_checksum) = (has_options, has_options);
                info.content_size = has_options.then_some(input.len() as u64);
                info.block_size = lz4_flex::frame::BlockSize::Max64KB;
                let mut encoder = FrameEncoder::with_frame_info(info, Vec::new());
                encoder.write_all(input).unwrap();
                (3, encoder.finish().unwrap())
            }
            Self::Zstd => (4, zstd::bulk::compress(input, 1).unwrap()),
            Self::StreamedZstd(window_log) => {
                let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
                encoder.window_log(window_log).unwrap();
                encoder.write_all(input).unwrap();
                (4, encoder.finish().unwrap())
            }
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct TestRecord {
    pub offset: i64,
    pub timestamp: i64,
    pub key: Option<Vec<u8>>,
    pub payload: Option<Vec<u8>>,
}

pub struct TestBatch {
    pub magic: u8,
    pub codec: Codec,
    pub flags: u16,
    pub offsets: Range<i64>,
    pub producer_id: i64,
    pub base_sequence: i32,
    pub records: Vec<TestRecord>,
}

impl TestBatch {
    /// An uncompressed batch with a record at each of `offsets`, whose timestamp is its offset in
    /// seconds.
    pub fn new(offsets: Range<i64>, payload_size: usize) -> Self {
        let records = offsets.clone().map(|offset| TestRecord {
            offset,
            timestamp: offset * 1000,
            key: None,
            payload: Some(vec![0; payload_size]),
        });
        Self {
            magic: 2,
            codec: Codec::None,
            flags: 0,
            records: records.collect(),
            offsets,
            producer_id: -1,
            base_sequence: -1,
        }
    }

    pub fn get_max_timestamp(&self) -> i64 {
        let timestamps = self.records.iter().map(|record| record.timestamp);
        timestamps.max().unwrap_or(-1)
    }

    pub fn encode_batch(&self) -> Vec<u8> {
        if self.magic < 2 {
            return self.encode_legacy_messages();
        }
        let base_timestamp = match self.records.first() {
            _ if self.flags & DELETE_HORIZON != 0 => self.get_max_timestamp() + 50,
            first => first.map_or(-1, |record| record.timestamp),
        };
        let mut body = Vec::new();
        for record in &self.records {
            let mut fields = vec![0];
            put_varint(&mut fields, record.timestamp - base_timestamp);
            put_varint(&mut fields, record.offset - self.offsets.start);
            for field in [&record.key, &record.payload] {
                put_varint(&mut fields, get_length(field).into());
                fields.extend_from_slice(field.as_deref().unwrap_or_default());
            }
            // One header, with the name "h" and a null value.
            fields.extend([2, 2, b'h', 1]);
            put_varint(&mut body, fields.len() as i64);
            body.extend(fields);
        }
        let (codec, body) = self.codec.compress_bytes(&body);
        let mut content = Vec::new();
        content.put_u16(codec | self.flags);
        content.put_i32((self.offsets.end - 1 - self.offsets.start) as i32);
        content.put_i64(base_timestamp);
        content.put_i64(self.get_max_timestamp());
        content.put_i64(self.producer_id);
        content.put_i16(0);
        content.put_i32(self.base_sequence);
        content.put_i32(self.records.len() as i32);
        content.extend(body);
        let mut encoded = self.offsets.start.to_be_bytes().to_vec();
        encoded.put_u32(content.len() as u32 + 9);
        encoded.extend([0, 0, 0, 0, 2]);
        encoded.put_u32(crc_fast::crc32_iscsi(&content));
        [encoded, content].concat()
    }

    fn encode_legacy_messages(&self) -> Vec<u8> {
        let has_relative_offsets = self.magic == 1 && self.codec != Codec::None;
        let base_offset = self.offsets.start * i64::from(has_relative_offsets);
        let messages = self.records.iter().flat_map(|record| {
            let offset = record.offset - base_offset;
            self.encode_message(
                &TestRecord {
                    offset,
                    ..record.clone()
                },
                0,
            )
        });
        match (
            self.codec.compress_bytes(&Vec::from_iter(messages)),
            self.records.last(),
        ) {
            ((codec @ 1.., value), Some(last)) => {
                let wrapper = TestRecord {
                    offset: last.offset,
                    timestamp: self.get_max_timestamp(),
                    key: None,
                    payload: Some(value),
                };
                self.encode_message(&wrapper, codec | self.flags)
            }
            ((0, messages), _) => messages,
            _ => Vec::new(),
        }
    }

    fn encode_message(&self, record: &TestRecord, attributes: u16) -> Vec<u8> {
        let mut content = vec![self.magic, attributes as u8];
        if self.magic == 1 {
            content.put_i64(record.timestamp);
        }
        for field in [&record.key, &record.payload] {
            content.put_i32(get_length(field));
            content.extend_from_slice(field.as_deref().unwrap_or_default());
        }
        let mut encoded = record.offset.to_be_bytes().to_vec();
        encoded.put_u32(content.len() as u32 + 4);
        encoded.put_u32(crc32fast::hash(&content));
        [encoded, content].concat()
    }
}

fn get_length(field: &Option<Vec<u8>>) -> i32 {
    field.as_ref().map_or(-1, |bytes| bytes.len() as i32)
}

fn put_varint(output: &mut Vec<u8>, value: i64) {
    let mut value = ((value << 1) ^ (value >> 63)) as u64;
    while value >= 0x80 {
        output.push(value as u8 | 0x80);
        value >>= 7;
    }
    output.push(value as u8);
}
