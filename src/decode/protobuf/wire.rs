//! Protobuf's wire format.

use prost_reflect::prost_types::field_descriptor_proto::Type;

use super::schema::FieldKind;
use crate::decode::cursor::Cursor;
use crate::decode::fields::{Decoded, increment_depth};
use crate::model::audit::Undecodable::Malformed;

/// A field value by wire type, before its declared type is applied.
#[derive(Clone, Copy)]
pub enum WireValue<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

impl FieldKind {
    #[inline]
    pub fn is_numeric(self) -> bool {
        !matches!(
            self,
            Self::Scalar(Type::String | Type::Bytes) | Self::Message(_) | Self::Compound
        )
    }

    /// Reads one element of a packed repeated field.
    pub fn read_packed_number(self, bytes: &mut Cursor) -> Decoded<u64> {
        match self {
            Self::Scalar(Type::Fixed64 | Type::Sfixed64 | Type::Double) => {
                bytes.read_array().map(u64::from_le_bytes)
            }
            Self::Scalar(Type::Fixed32 | Type::Sfixed32 | Type::Float) => {
                Ok(u32::from_le_bytes(bytes.read_array()?).into())
            }
            _ => bytes.read_varint(),
        }
    }
}

/// Reads the next field's number and value. Returns `None` at an end-group tag.
#[inline(always)]
pub fn read_field<'a>(
    bytes: &mut Cursor<'a>,
    depth: usize,
) -> Decoded<Option<(u64, WireValue<'a>)>> {
    let tag = bytes.read_varint()?;
    let wire_value = match tag & 7 {
        _ if tag >> 3 == 0 => return Err(Malformed),
        0 => WireValue::Number(bytes.read_varint()?),
        1 => WireValue::Number(u64::from_le_bytes(bytes.read_array()?)),
        2 => WireValue::Bytes(
            bytes
                .read_varint()
                .and_then(|length| bytes.read_bytes(length))?,
        ),
        3 => {
            bytes.0 = skip_group(Cursor(bytes.0), increment_depth(depth)?)?;
            WireValue::Bytes(&[])
        }
        4 => return Ok(None),
        5 => WireValue::Number(u32::from_le_bytes(bytes.read_array()?).into()),
        _ => return Err(Malformed),
    };
    Ok(Some((tag >> 3, wire_value)))
}

/// Returns the bytes after the group. `bytes` is a copy, so that the caller's stays in registers.
#[cold]
fn skip_group<'a>(mut bytes: Cursor<'a>, depth: usize) -> Decoded<&'a [u8]> {
    while read_field(&mut bytes, depth)?.is_some() {}
    Ok(bytes.0)
}
