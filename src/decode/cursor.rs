//! Binary decoding primitives shared by Avro and Protobuf.

use super::fields::Decoded;
use crate::model::audit::Undecodable::Malformed;

#[inline]
pub fn decode_zigzag(bits: u64) -> i64 {
    (bits >> 1) as i64 ^ -((bits & 1) as i64)
}

/// The unread bytes of the input.
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub fn read_bytes(&mut self, count: impl TryInto<usize>) -> Decoded<&'a [u8]> {
        let count = count.try_into().map_err(|_| Malformed)?;
        self.0.split_off(..count).ok_or(Malformed)
    }

    #[inline]
    pub fn read_array<const N: usize>(&mut self) -> Decoded<[u8; N]> {
        self.read_bytes(N)?.try_into().map_err(|_| Malformed)
    }

    #[inline(always)]
    pub fn read_varint(&mut self) -> Decoded<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let &byte = self.0.split_off_first().ok_or(Malformed)?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(Malformed)
    }

    #[inline]
    pub fn read_zigzag(&mut self) -> Decoded<i64> {
        self.read_varint().map(decode_zigzag)
    }

    /// Reads a zigzag-encoded index and returns that element of `items`.
    #[inline]
    pub fn read_indexed_item<'b, T>(&mut self, items: &'b [T]) -> Decoded<&'b T> {
        let index = usize::try_from(self.read_zigzag()?).map_err(|_| Malformed)?;
        items.get(index).ok_or(Malformed)
    }
}
