//! Determines the message type of a record.
//!
//! Message indexes are a count, then one index per nesting level. Serializers disagree on whether
//! the entry types of map fields take an index: those that work from a descriptor count them, and
//! Confluent's Java serializer does not if it normalizes the schema or takes it from the registry.

use super::schema::{FieldKind, MapEntry, Message, Schema};
use super::wire::{WireValue, read_field};
use crate::decode::cursor::Cursor;
use crate::decode::fields::{Decoded, increment_depth};
use crate::model::audit::Undecodable::Malformed;

impl Schema {
    /// Returns the message type, and `body` without the prefix that identifies it.
    #[inline]
    pub(super) fn find_message_type<'a>(
        &self,
        header_indexes: Option<&[u8]>,
        body: &'a [u8],
    ) -> Decoded<(&Message, &'a [u8])> {
        if header_indexes.is_none()
            && let Some(result) = self.split_type_name(body)
        {
            return Ok(result);
        }
        let encoded = header_indexes.unwrap_or(body);
        let mut bytes = Cursor(encoded);
        let index_count = u64::try_from(bytes.read_zigzag()?).map_err(|_| Malformed)?;
        let indexes = bytes.0;
        (0..index_count).try_for_each(|_| bytes.read_varint().map(drop))?;
        let body = header_indexes.map_or_else(|| &body[body.len() - bytes.0.len()..], |_| body);
        let follow = |counted| self.follow_indexes(index_count, Cursor(indexes), counted);
        if index_count <= 1 {
            return Ok((follow(&[]).ok_or(Malformed)?, body));
        }

        // The first convention is that of Confluent's Java deserializer, and wins a tie.
        let conventions: [&[MapEntry]; 3] = [
            &[MapEntry::Declared],
            &[MapEntry::Declared, MapEntry::Implied],
            &[],
        ];
        let mut candidates = conventions.into_iter().filter_map(follow);
        let first = candidates.next().ok_or(Malformed)?;
        let message = match candidates.find(|other| !std::ptr::eq(*other, first)) {
            Some(other)
                if self.check_fields(first, Cursor(body), 0).is_err()
                    && self.check_fields(other, Cursor(body), 0).is_ok() =>
            {
                other
            }
            _ => first,
        };
        Ok((message, body))
    }

    /// `counted` lists the map entry types that take an index. An `index_count` of 0 selects the
    /// first message.
    #[inline]
    fn follow_indexes(
        &self,
        index_count: u64,
        mut indexes: Cursor,
        counted: &[MapEntry],
    ) -> Option<&Message> {
        let (mut message, mut siblings) =
            (&self.messages[*self.top_level.first()?], &self.top_level);
        for _ in 0..index_count {
            message = (siblings.iter().map(|&index| &self.messages[index]))
                .filter(|sibling| sibling.map_entry.is_none_or(|kind| counted.contains(&kind)))
                .nth(indexes.read_zigzag().ok()?.try_into().ok()?)?;
            siblings = &message.nested;
        }
        message.map_entry.is_none().then_some(message)
    }

    /// Fails if `bytes` has a field that `message` does not declare, or declares with another type.
    fn check_fields(&self, message: &Message, mut bytes: Cursor, depth: usize) -> Decoded {
        let depth = increment_depth(depth)?;
        while !bytes.0.is_empty() {
            let (number, wire_value) = read_field(&mut bytes, depth)?.ok_or(Malformed)?;
            let field = message.find_field(number).ok_or(Malformed)?;
            match (field.kind, wire_value) {
                (FieldKind::Compound, _) => {}
                (FieldKind::Message(index), WireValue::Bytes(inner)) => {
                    self.check_fields(&self.messages[index], Cursor(inner), depth)?;
                }
                (kind, WireValue::Number(_)) if kind.is_numeric() => {}
                (kind, WireValue::Bytes(_)) if field.repeated || !kind.is_numeric() => {}
                _ => return Err(Malformed),
            }
        }
        Ok(())
    }

    /// Apicurio's serializer writes, instead of indexes, a length-delimited message whose field 1
    /// is the type's simple name.
    #[inline]
    fn split_type_name<'a>(&self, body: &'a [u8]) -> Option<(&Message, &'a [u8])> {
        let [length @ 3..0x80, 0x0a, name_length, rest @ ..] = body else {
            return None;
        };
        let (name, body) = rest.split_at_checked(usize::from(length - 2))?;
        let mut top_level = self.top_level.iter().map(|&index| &self.messages[index]);
        let message = top_level.find(|message| message.name.as_bytes() == name)?;
        (*name_length == length - 2).then_some((message, body))
    }
}
