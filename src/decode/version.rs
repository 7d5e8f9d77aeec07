//! Decodes a record's version or log position.

use std::ffi::{CStr, CString};

use super::fields::{Decoded, FieldSelector, FieldValues, Slot, parse_integer};
use super::position::parse_position;
use crate::model::audit::Body;
use crate::model::audit::Undecodable::{BadVersion, NoVersion};
use crate::model::position::WidePosition;
use crate::policy::ValueSource;

pub enum FieldSource {
    /// The first slot, and the slots of the remaining parts of a position.
    Fields(Slot, Vec<Slot>),
    Header(CString),
}

impl FieldSource {
    pub fn new(source: &ValueSource, selector: &mut FieldSelector) -> Self {
        match source {
            ValueSource::Field(path) => Self::Fields(selector.add_path(path), Vec::new()),
            ValueSource::Fields(paths) => {
                let mut slots: Vec<_> = paths.iter().map(|path| selector.add_path(path)).collect();
                Self::Fields(slots.remove(0), slots)
            }
            ValueSource::Header(name) => Self::Header(CString::new(&**name).unwrap_or_default()),
        }
    }
}

pub struct VersionDecoder {
    source: FieldSource,
    is_sparse: bool,
    /// The position of the latest record that decoded to `Body::WidePosition`.
    pub wide_position: WidePosition,
}

impl VersionDecoder {
    pub fn new(source: &ValueSource, is_sparse: bool, selector: &mut FieldSelector) -> Self {
        Self {
            source: FieldSource::new(source, selector),
            is_sparse,
            wide_position: 0.into(),
        }
    }

    /// `values` are the fields of `payload`, or `None` if it is undecodable.
    #[inline]
    pub fn decode_version<'a>(
        &mut self,
        payload: &[u8],
        values: Option<&FieldValues>,
        get_header: impl Fn(&CStr) -> Option<&'a [u8]>,
    ) -> Decoded<Body> {
        let get_field = |slot| match values {
            Some(values) if values.is_compound(slot) => Err(BadVersion),
            _ => Ok(values.and_then(|values| values.get(slot))),
        };
        let (text, number, other_slots) = match &self.source {
            FieldSource::Fields(slot, other_slots) => {
                let text = get_field(*slot)?.ok_or(NoVersion)?;
                (text, parse_integer(text), &other_slots[..])
            }
            FieldSource::Header(name) => {
                let bytes = get_header(name).ok_or(NoVersion)?;
                let number = parse_integer(bytes).or_else(|| decode_binary_version(bytes));
                (bytes, number, &[][..])
            }
        };
        if !self.is_sparse {
            return number.map(Body::Version).ok_or(BadVersion);
        }
        let digest = xxhash_rust::xxh3::xxh3_64(payload) as u32;
        if let (Some(position), []) = (number, other_slots) {
            return Ok(Body::Position(position, digest));
        }
        (other_slots.iter()).try_for_each(|&slot| get_field(slot).map(drop))?;
        let other_parts = other_slots.iter().map(|&slot| get_field(slot).ok()?);
        let parts = [Some(text)].into_iter().chain(other_parts);
        self.wide_position = parse_position(parts).ok_or(BadVersion)?;
        Ok(Body::WidePosition(digest))
    }
}

/// Decodes the output of Java's `IntegerSerializer` or `LongSerializer`. A first byte below 0x09
/// distinguishes it from text.
fn decode_binary_version(bytes: &[u8]) -> Option<i64> {
    let is_binary = matches!(bytes.len(), 4 | 8) && bytes[0] < b'\t';
    is_binary.then(|| (bytes.iter()).fold(0, |number, &byte| number << 8 | i64::from(byte)))
}
