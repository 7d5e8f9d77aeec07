//! Streaming decoders for Kafka's codecs. Each holds at most `MAX_WINDOW_SIZE` decompressed bytes.

use std::io::{self, BufReader, Cursor, Read};

use anyhow::{Context, bail, ensure};
use bytes::Buf;

const MAX_WINDOW_LOG: u8 = 24;
const MAX_WINDOW_SIZE: usize = 1 << MAX_WINDOW_LOG;
/// The window that a streaming zstd encoder declares at level 22, even for a small batch.
const MAX_DECLARED_WINDOW_LOG: u32 = 27;

/// The start of the framing of snappy-java, which two 32-bit version numbers follow.
const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";
const XERIAL_HEADER_SIZE: usize = 16;
const LZ4_MAGIC: u32 = 0x184d_2204;
const LZ4_MAX_RATIO: usize = 255;

/// `codec` is the value in a batch's attributes.
pub fn open_decoder(codec: u16, input: &[u8]) -> anyhow::Result<BufReader<Box<dyn Read + '_>>> {
    let decoder: Box<dyn Read> = match codec {
        1 => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
        2 if input.starts_with(XERIAL_MAGIC) => BlockDecoder::create(Framing::Xerial, input),
        2 => BlockDecoder::create(Framing::RawSnappy, input),
        3 => open_lz4_decoder(input)?,
        4 => open_zstd_decoder(input)?,
        _ => bail!("unknown compression codec {codec}"),
    };
    Ok(BufReader::new(decoder))
}

/// The decoder touches only as much of its window as it has output. A frame with a larger window
/// than `MAX_WINDOW_SIZE` is therefore read up to that size.
fn open_zstd_decoder(input: &[u8]) -> anyhow::Result<Box<dyn Read + '_>> {
    const SINGLE_SEGMENT_FLAG: u8 = 0x20;
    const MAX_WINDOW_DESCRIPTOR: u8 = (MAX_WINDOW_LOG - 10) << 3;
    let (window_log, max_output) = match *input {
        [_, _, _, _, flags, window_descriptor, ..]
            if flags & SINGLE_SEGMENT_FLAG == 0 && window_descriptor > MAX_WINDOW_DESCRIPTOR =>
        {
            (MAX_DECLARED_WINDOW_LOG, MAX_WINDOW_SIZE as u64)
        }
        _ => (MAX_WINDOW_LOG.into(), u64::MAX),
    };
    let mut decoder = zstd::Decoder::with_buffer(input)?;
    decoder.window_log_max(window_log)?;
    Ok(Box::new(decoder.take(max_output)))
}

/// Ignores the frame's checksums: the batch has its own, and with magic 0 that of the frame header
/// is wrong (KIP-57). Kafka accepts only independent blocks.
fn open_lz4_decoder(mut input: &[u8]) -> anyhow::Result<Box<dyn Read + '_>> {
    const BLOCK_CHECKSUM_FLAG: u8 = 0x10;
    const CONTENT_SIZE_FLAG: u8 = 0x08;
    ensure!(input.try_get_u32_le()? == LZ4_MAGIC, "invalid LZ4 magic");
    let (flags, block_descriptor) = (input.try_get_u8()?, input.try_get_u8()?);
    if flags & CONTENT_SIZE_FLAG != 0 {
        input.try_get_u64_le()?;
    }
    let _header_checksum = input.try_get_u8()?;
    let framing = Framing::Lz4 {
        max_block_size: 1 << (8 + 2 * (block_descriptor >> 4 & 7)),
        checksum_size: 4 * usize::from(flags & BLOCK_CHECKSUM_FLAG != 0),
    };
    Ok(BlockDecoder::create(framing, input))
}

#[derive(Clone, Copy)]
enum Framing {
    RawSnappy,
    Xerial,
    Lz4 {
        max_block_size: usize,
        checksum_size: usize,
    },
}

/// Decompresses a sequence of independent blocks, one at a time.
struct BlockDecoder<'a> {
    framing: Framing,
    input: &'a [u8],
    block: Cursor<Vec<u8>>,
}

impl<'a> BlockDecoder<'a> {
    fn create(framing: Framing, input: &'a [u8]) -> Box<dyn Read + 'a> {
        Box::new(Self {
            framing,
            input,
            block: Cursor::default(),
        })
    }

    fn take_input(&mut self, size: usize) -> anyhow::Result<&'a [u8]> {
        self.input.split_off(..size).context("truncated block")
    }

    fn decompress_block(&mut self) -> anyhow::Result<Vec<u8>> {
        const UNCOMPRESSED_FLAG: u32 = 1 << 31;
        match self.framing {
            Framing::RawSnappy => decompress_snappy(std::mem::take(&mut self.input)),
            Framing::Xerial if self.input.starts_with(XERIAL_MAGIC) => {
                self.take_input(XERIAL_HEADER_SIZE).map(|_| Vec::new())
            }
            Framing::Xerial => {
                let size = self.input.try_get_u32()?;
                decompress_snappy(self.take_input(size as usize)?)
            }
            Framing::Lz4 {
                max_block_size,
                checksum_size,
            } => {
                let header = self.input.try_get_u32_le()?;
                if header == 0 {
                    self.input = &[];
                    return Ok(Vec::new());
                }
                let input = self.take_input((header & !UNCOMPRESSED_FLAG) as usize)?;
                self.take_input(checksum_size)?;
                if header & UNCOMPRESSED_FLAG != 0 {
                    ensure!(input.len() <= max_block_size, "oversized LZ4 block");
                    return Ok(input.to_vec());
                }
                // Some producers declare 4 MiB blocks for batches of a few bytes.
                let mut block = vec![0; max_block_size.min(input.len() * LZ4_MAX_RATIO)];
                let size = lz4_flex::block::decompress_into(input, &mut block)?;
                block.truncate(size);
                Ok(block)
            }
        }
    }
}

impl Read for BlockDecoder<'_> {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        while !self.block.has_remaining() && !self.input.is_empty() {
            // Frees the previous block before the next is allocated.
            self.block = Cursor::default();
            self.block = Cursor::new(self.decompress_block().map_err(io::Error::other)?);
        }
        self.block.read(output)
    }
}

fn decompress_snappy(input: &[u8]) -> anyhow::Result<Vec<u8>> {
    let size = snap::raw::decompress_len(input)?;
    ensure!(
        size <= MAX_WINDOW_SIZE,
        "snappy block size {size} exceeds {MAX_WINDOW_SIZE} bytes"
    );
    Ok(snap::raw::Decoder::new().decompress_vec(input)?)
}
