//! Decodes the selected fields of an Avro record and skips the others.

mod schema;

pub use schema::Schema;
use schema::{LogicalType, Type};

use super::cursor::Cursor;
use super::fields::{Decoded, FieldSelector, FieldValues, Slot, format_uuid, increment_depth};
use super::json;
use crate::model::audit::Undecodable::Malformed;

impl Schema {
    pub fn decode_fields(
        &self,
        body: &[u8],
        selector: &FieldSelector,
        values: &mut FieldValues,
    ) -> Decoded {
        // Confluent's serializers write a bare `bytes` value without its length.
        if let Type::Bytes(None, LogicalType::Raw) = self.root {
            return json::decode_string(body, selector, values, 0);
        }
        let mut decoder = AvroDecoder {
            named: &self.named,
            bytes: Cursor(body),
            values,
            remaining_values: 4096 + 16 * body.len(),
        };
        decoder.decode_value(&self.root, selector, 0)?;
        decoder.bytes.0.is_empty().then_some(()).ok_or(Malformed)
    }
}

struct AvroDecoder<'a> {
    named: &'a [Type],
    bytes: Cursor<'a>,
    values: &'a mut FieldValues,
    /// Bounds the decoding work: a null has zero length, so a short array can encode any count.
    remaining_values: usize,
}

impl<'a> AvroDecoder<'a> {
    /// Returns the type of the next value, resolving unions and named types.
    #[inline(always)]
    fn resolve_type(&mut self, mut declared_type: &'a Type) -> Decoded<&'a Type> {
        self.remaining_values = self.remaining_values.checked_sub(1).ok_or(Malformed)?;
        if let Type::Union(branches) = declared_type {
            declared_type = self.bytes.read_indexed_item(branches)?;
        }
        Ok(match declared_type {
            Type::Named(index) => &self.named[*index],
            _ => declared_type,
        })
    }

    fn decode_value(
        &mut self,
        declared_type: &'a Type,
        selector: &FieldSelector,
        depth: usize,
    ) -> Decoded {
        let resolved_type = self.resolve_type(declared_type)?;
        match (resolved_type, selector.slot) {
            (Type::Record(fields), _) if !selector.children.is_empty() => {
                let depth = increment_depth(depth)?;
                for (name, field) in fields {
                    match selector.find_child(name.as_bytes()) {
                        Some(child) => self.decode_value(field, child, depth)?,
                        None => self.skip_value(field, depth)?,
                    }
                }
                Ok(())
            }
            (Type::Map(value_type), _) if !selector.children.is_empty() => {
                let depth = increment_depth(depth)?;
                self.visit_blocks(
                    |decoder| match selector.find_child(decoder.read_bytes(None)?) {
                        Some(child) => decoder.decode_value(value_type, child, depth),
                        None => decoder.skip_value(value_type, depth),
                    },
                )
            }
            (Type::Array(item_type), _) if !selector.children.is_empty() => {
                let (depth, mut indices) = (increment_depth(depth)?, 0..);
                self.visit_blocks(|decoder| {
                    match indices
                        .next()
                        .and_then(|index| selector.find_element(index))
                    {
                        Some(child) => decoder.decode_value(item_type, child, depth),
                        None => decoder.skip_value(item_type, depth),
                    }
                })
            }
            (Type::Bytes(None, LogicalType::Text | LogicalType::Raw), _) => {
                json::decode_string(self.read_bytes(None)?, selector, self.values, depth)
            }
            (_, Some(slot)) => self.decode_scalar(resolved_type, slot, depth),
            (_, None) => self.skip_value(resolved_type, depth),
        }
    }

    /// Decodes a scalar into `slot`, unwrapping single-field records.
    fn decode_scalar(&mut self, resolved_type: &'a Type, slot: Slot, depth: usize) -> Decoded {
        match resolved_type {
            Type::Null => {}
            Type::Boolean => self
                .values
                .set_boolean(slot, self.bytes.read_array()? != [0]),
            Type::Integer => self.values.set_integer(slot, self.bytes.read_zigzag()?),
            Type::Float => self
                .values
                .set_float(slot, f32::from_le_bytes(self.bytes.read_array()?).into()),
            Type::Double => self
                .values
                .set_float(slot, f64::from_le_bytes(self.bytes.read_array()?)),
            Type::Enum(symbols) => self
                .values
                .set(slot, self.bytes.read_indexed_item(symbols)?.as_bytes()),
            Type::Bytes(size, logical_type) => match (self.read_bytes(*size)?, logical_type) {
                ([first, rest @ ..], LogicalType::Decimal) if rest.len() < 16 => {
                    let append_byte = |number: i128, &byte| number << 8 | i128::from(byte);
                    self.values
                        .set_integer(slot, rest.iter().fold((*first as i8).into(), append_byte));
                }
                (bytes, LogicalType::Uuid) if let Ok(uuid) = bytes.try_into() => {
                    self.values.set(slot, format_uuid(uuid).as_bytes());
                }
                (bytes, _) => self.values.set(slot, bytes),
            },
            Type::Record(fields) if fields.len() == 1 => {
                let (_, field) = &fields[0];
                let field_type = self.resolve_type(field)?;
                self.decode_scalar(field_type, slot, increment_depth(depth)?)?;
            }
            _ => {
                self.skip_value(resolved_type, depth)?;
                self.values.set_compound_value(slot);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn skip_value(&mut self, declared_type: &'a Type, depth: usize) -> Decoded {
        match self.resolve_type(declared_type)? {
            Type::Null => Ok(()),
            Type::Boolean => self.bytes.read_bytes(1).map(drop),
            Type::Integer | Type::Enum(_) => self.bytes.read_varint().map(drop),
            Type::Float => self.bytes.read_bytes(4).map(drop),
            Type::Double => self.bytes.read_bytes(8).map(drop),
            Type::Bytes(size, _) => self.read_bytes(*size).map(drop),
            nested => self.skip_nested_value(nested, increment_depth(depth)?),
        }
    }

    fn skip_nested_value(&mut self, resolved_type: &'a Type, depth: usize) -> Decoded {
        match resolved_type {
            Type::Record(fields) => fields
                .iter()
                .try_for_each(|(_, field)| self.skip_value(field, depth)),
            Type::Array(item) => self.visit_blocks(|decoder| decoder.skip_value(item, depth)),
            Type::Map(value_type) => self.visit_blocks(|decoder| {
                decoder.read_bytes(None)?;
                decoder.skip_value(value_type, depth)
            }),
            // Avro does not allow a union directly inside a union.
            _ => Err(Malformed),
        }
    }

    /// Calls `item` for each array or map element. A negative block count is followed by a byte
    /// size.
    fn visit_blocks(&mut self, mut item: impl FnMut(&mut Self) -> Decoded) -> Decoded {
        loop {
            let count = self.bytes.read_zigzag()?;
            if count == 0 {
                return Ok(());
            }
            if count < 0 {
                self.bytes.read_varint()?;
            }
            (0..count.unsigned_abs()).try_for_each(|_| item(self))?;
        }
    }

    #[inline(always)]
    fn read_bytes(&mut self, size: Option<usize>) -> Decoded<&'a [u8]> {
        match size {
            Some(size) => self.bytes.read_bytes(size),
            None => self
                .bytes
                .read_zigzag()
                .and_then(|length| self.bytes.read_bytes(length)),
        }
    }
}
