//! Decodes the selected fields of a Protobuf message and skips the others.

mod message_type;
mod repeated;
mod schema;
mod wire;

use prost_reflect::prost_types::field_descriptor_proto::Type;

pub use schema::Schema;
use schema::{Field, FieldKind, Message};
use wire::{WireValue, read_field};

use super::cursor::{Cursor, decode_zigzag};
use super::fields::{Decoded, FieldSelector, FieldValues, Slot, increment_depth};
use super::json;
use crate::model::audit::Undecodable::Malformed;

impl Schema {
    /// `body` starts with the message indexes, unless `header_indexes` contains them.
    pub fn decode_fields(
        &self,
        header_indexes: Option<&[u8]>,
        body: &[u8],
        selector: &FieldSelector,
        values: &mut FieldValues,
    ) -> Decoded {
        let (message, body) = self.find_message_type(header_indexes, body)?;
        self.decode_message(message, Cursor(body), selector, values, 0)
    }

    fn decode_message(
        &self,
        message: &Message,
        mut bytes: Cursor,
        selector: &FieldSelector,
        values: &mut FieldValues,
        depth: usize,
    ) -> Decoded {
        let depth = increment_depth(depth)?;
        // A message selected as a scalar decodes to the value of its only field.
        let scalar_slot = selector.slot.filter(|_| selector.children.is_empty());
        if let Some(slot) = scalar_slot.filter(|_| message.fields.len() != 1) {
            values.set_compound_value(slot);
            return Ok(());
        }
        let is_scalar = scalar_slot.is_some();
        let (encoded, mut has_selected_repeated) = (bytes.0, false);
        while !bytes.0.is_empty() {
            let (number, wire_value) = read_field(&mut bytes, depth)?.ok_or(Malformed)?;
            let Some(field) = message.find_field(number) else {
                continue;
            };
            match find_selector(selector, field, is_scalar) {
                None => {}
                Some(_) if field.repeated => has_selected_repeated = true,
                Some(child) => self.decode_value(field.kind, wire_value, child, values, depth)?,
            }
        }
        for field in &message.fields {
            if field.repeated && has_selected_repeated {
                if let Some(child) = find_selector(selector, field, is_scalar) {
                    self.decode_repeated(field, Cursor(encoded), child, values, depth)?;
                }
            } else if field.implicit
                && field.kind.is_numeric()
                && let Some(slot) =
                    find_selector(selector, field, is_scalar).and_then(|child| child.slot)
                && values.get(slot).is_none()
                && !values.is_compound(slot)
            {
                self.decode_scalar(field.kind, WireValue::Number(0), slot, values)?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn decode_value(
        &self,
        kind: FieldKind,
        wire_value: WireValue,
        selector: &FieldSelector,
        values: &mut FieldValues,
        depth: usize,
    ) -> Decoded {
        match (kind, wire_value) {
            (FieldKind::Message(index), WireValue::Bytes(inner)) => {
                let message = &self.messages[index];
                self.decode_message(message, Cursor(inner), selector, values, depth)
            }
            (FieldKind::Scalar(Type::String | Type::Bytes), WireValue::Bytes(text)) => {
                json::decode_string(text, selector, values, depth)
            }
            _ => selector.slot.map_or(Ok(()), |slot| {
                self.decode_scalar(kind, wire_value, slot, values)
            }),
        }
    }

    fn decode_scalar(
        &self,
        kind: FieldKind,
        wire_value: WireValue,
        slot: Slot,
        values: &mut FieldValues,
    ) -> Decoded {
        match (kind, wire_value) {
            (FieldKind::Compound, _) => values.set_compound_value(slot),
            (FieldKind::Enum(index), WireValue::Number(bits)) => {
                match self.enums[index]
                    .iter()
                    .find(|(number, _)| *number == bits as i32)
                {
                    Some((_, name)) => values.set(slot, name.as_bytes()),
                    None => values.set_integer(slot, bits as i32),
                }
            }
            (FieldKind::Scalar(scalar_type), WireValue::Number(bits)) => match scalar_type {
                Type::Int32 | Type::Sfixed32 => values.set_integer(slot, bits as i32),
                Type::Int64 | Type::Sfixed64 => values.set_integer(slot, bits as i64),
                Type::Uint32 | Type::Uint64 | Type::Fixed32 | Type::Fixed64 => {
                    values.set_integer(slot, bits);
                }
                Type::Sint32 | Type::Sint64 => values.set_integer(slot, decode_zigzag(bits)),
                Type::Bool => values.set_boolean(slot, bits != 0),
                Type::Float => values.set_float(slot, f32::from_bits(bits as u32).into()),
                Type::Double => values.set_float(slot, f64::from_bits(bits)),
                _ => return Err(Malformed),
            },
            _ => return Err(Malformed),
        }
        Ok(())
    }
}

/// Returns the selector of `field` in a message that has `selector`, and is selected as a scalar if
/// `is_scalar`.
#[inline(always)]
fn find_selector<'a>(
    selector: &'a FieldSelector,
    field: &Field,
    is_scalar: bool,
) -> Option<&'a FieldSelector> {
    match is_scalar {
        true => Some(selector),
        false => selector.find_child(field.name.as_bytes()),
    }
}

impl Message {
    /// Tries index `number - 1` first, since field numbers are usually contiguous from 1.
    #[inline]
    fn find_field(&self, number: u64) -> Option<&Field> {
        let indexed_field = self
            .fields
            .get(number as usize - 1)
            .filter(|field| field.number == number);
        indexed_field.or_else(|| {
            let search_result = self
                .fields
                .binary_search_by_key(&number, |field| field.number);
            search_result.ok().map(|index| &self.fields[index])
        })
    }
}
