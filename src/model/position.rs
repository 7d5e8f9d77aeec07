//! A position in a source database's log that has several parts or exceeds 64 bits.

const CAPACITY: usize = 40;
const NEGATIVE_TAG: u8 = 1;
/// The tag of a non-negative number is this value plus the number's length in bytes.
const LENGTH_TAG: u8 = 2;

/// A sequence of numbers and nulls, encoded so that byte order is their lexicographic order. Each
/// is a tag byte and big-endian bytes. A null is a zero byte, like the padding, so it sorts first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct WidePosition([u8; CAPACITY]);

impl From<i64> for WidePosition {
    fn from(number: i64) -> Self {
        let mut builder = PositionBuilder::default();
        builder.push_number(number.into());
        builder.position
    }
}

pub struct PositionBuilder {
    position: WidePosition,
    length: usize,
}

impl Default for PositionBuilder {
    fn default() -> Self {
        Self {
            position: WidePosition([0; CAPACITY]),
            length: 0,
        }
    }
}

impl PositionBuilder {
    pub fn push_null(&mut self) {
        self.length += 1;
    }

    pub fn push_number(&mut self, number: i128) {
        let bytes = number.to_be_bytes();
        let digits = &bytes[number.leading_zeros() as usize / 8..];
        let tag = match number < 0 {
            true => NEGATIVE_TAG,
            false => LENGTH_TAG + digits.len() as u8,
        };
        let end = self.length + 1 + digits.len();
        if let Some([first, rest @ ..]) = self.position.0.get_mut(self.length..end) {
            *first = tag;
            rest.copy_from_slice(digits);
        }
        self.length = end;
    }

    /// Returns `None` if the parts exceed 40 bytes.
    pub fn build(self) -> Option<WidePosition> {
        (self.length <= CAPACITY).then_some(self.position)
    }
}
