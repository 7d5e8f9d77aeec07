//! Decodes the selected elements of a repeated field, or the selected values of a map.

use super::schema::{Field, FieldKind, Message, Schema};
use super::wire::{WireValue, read_field};
use crate::decode::cursor::Cursor;
use crate::decode::fields::{Decoded, FieldSelector, FieldValues};
use crate::model::audit::Undecodable::Malformed;

impl Schema {
    /// `bytes` is the whole enclosing message, since the elements need not be adjacent.
    pub(super) fn decode_repeated(
        &self,
        field: &Field,
        mut bytes: Cursor,
        selector: &FieldSelector,
        values: &mut FieldValues,
        depth: usize,
    ) -> Decoded {
        if let Some(slot) = selector.slot {
            values.set_compound_value(slot);
        }
        let mut indices = 0..;
        let mut decode_element = |element, values: &mut FieldValues| {
            let child = indices
                .next()
                .and_then(|index| selector.find_element(index));
            child.map_or(Ok(()), |child| {
                self.decode_value(field.kind, element, child, values, depth)
            })
        };
        while !bytes.0.is_empty() {
            let (number, wire_value) = read_field(&mut bytes, depth)?.ok_or(Malformed)?;
            match (field.kind, wire_value) {
                _ if number != field.number => {}
                (FieldKind::Message(index), WireValue::Bytes(entry))
                    if self.messages[index].map_entry.is_some() =>
                {
                    let entry_type = &self.messages[index];
                    self.decode_map_entry(entry_type, Cursor(entry), selector, values, depth)?;
                }
                (kind, WireValue::Bytes(packed)) if kind.is_numeric() => {
                    let mut packed = Cursor(packed);
                    while !packed.0.is_empty() {
                        let number = kind.read_packed_number(&mut packed)?;
                        decode_element(WireValue::Number(number), values)?;
                    }
                }
                _ => decode_element(wire_value, values)?,
            }
        }
        Ok(())
    }

    /// Only string keys can be selected.
    fn decode_map_entry(
        &self,
        entry_type: &Message,
        mut bytes: Cursor,
        selector: &FieldSelector,
        values: &mut FieldValues,
        depth: usize,
    ) -> Decoded {
        let kind = entry_type.find_field(2).ok_or(Malformed)?.kind;
        let mut child = None;
        let mut value = match kind.is_numeric() {
            true => WireValue::Number(0),
            false => WireValue::Bytes(&[]),
        };
        while !bytes.0.is_empty() {
            match read_field(&mut bytes, depth)?.ok_or(Malformed)? {
                (1, WireValue::Bytes(key)) => child = selector.find_child(key),
                (2, wire_value) => value = wire_value,
                _ => {}
            }
        }
        child.map_or(Ok(()), |child| {
            self.decode_value(kind, value, child, values, depth)
        })
    }
}
