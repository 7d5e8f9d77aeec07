//! Decodes the selected fields of a JSON document in one pass, and validates the remaining syntax.
//!
//! On 200-byte records this takes under half the CPU time of serde_json with a skipping seed.

mod scanner;

use scanner::Scanner;

use super::fields::{Decoded, FieldSelector, FieldValues, Slot, increment_depth};
use crate::model::audit::Undecodable::Malformed;

pub fn decode_json(text: &[u8], selector: &FieldSelector, values: &mut FieldValues) -> Decoded {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let mut scanner = Scanner { text, position: 0 };
    // Unless the root value itself is selected, it must be able to contain a selected field.
    match scanner.peek_byte()? {
        b'{' => {}
        _ if selector.slot.is_some() => {}
        b'[' if selector.has_element_selector() => {}
        b'"' => {
            let buffer = &mut Vec::new();
            let content = scanner.read_string()?.decode_text(buffer)?;
            return match is_container(content) && scanner.peek_byte().is_err() {
                true => decode_json(content, selector, values),
                false => Err(Malformed),
            };
        }
        _ => return Err(Malformed),
    }
    scanner.decode_root(selector, values, 0)
}

/// Decodes the content of a string field. Paths continue into it if it is a valid JSON object or
/// array.
#[inline(always)]
pub fn decode_string(
    text: &[u8],
    selector: &FieldSelector,
    values: &mut FieldValues,
    depth: usize,
) -> Decoded {
    if !selector.children.is_empty() && is_container(text) {
        decode_container(text, selector, values, increment_depth(depth)?);
    }
    if let Some(slot) = selector.slot {
        values.set(slot, text);
    }
    Ok(())
}

#[inline(never)]
fn decode_container(text: &[u8], selector: &FieldSelector, values: &mut FieldValues, depth: usize) {
    let mut scanner = Scanner { text, position: 0 };
    if scanner.decode_root(selector, values, depth).is_err() {
        values.clear_selected(selector);
    }
}

fn is_container(text: &[u8]) -> bool {
    matches!(text.trim_ascii_start(), [b'{' | b'[', ..])
}

/// The state needed to detect a wrapper object and locate the wrapped value.
#[derive(Default)]
struct ObjectSummary {
    member_count: usize,
    last_value_position: usize,
    has_schema: bool,
    payload_position: Option<usize>,
}

impl ObjectSummary {
    #[inline(always)]
    fn add_member(&mut self, name: &[u8], position: usize) {
        self.member_count += 1;
        self.last_value_position = position;
        match name {
            b"schema" => self.has_schema = true,
            b"payload" => self.payload_position = Some(position),
            _ => {}
        }
    }

    /// Kafka Connect wraps a document as `{"schema": ..., "payload": ...}`.
    fn find_connect_payload(&self) -> Option<usize> {
        self.payload_position
            .filter(|_| self.has_schema && self.member_count == 2)
    }

    fn find_single_member(&self) -> Option<usize> {
        (self.member_count == 1).then_some(self.last_value_position)
    }
}

impl Scanner<'_> {
    #[inline]
    fn decode_root(
        &mut self,
        selector: &FieldSelector,
        values: &mut FieldValues,
        depth: usize,
    ) -> Decoded {
        self.decode_value(selector, values, depth)?;
        match self.peek_byte() {
            Ok(_) => Err(Malformed),
            Err(_) => Ok(()),
        }
    }

    #[inline(always)]
    fn decode_value(
        &mut self,
        selector: &FieldSelector,
        values: &mut FieldValues,
        depth: usize,
    ) -> Decoded {
        if !selector.children.is_empty() {
            match self.peek_byte()? {
                b'{' => {
                    return self.scan_with_copy(|copy| copy.decode_object(selector, values, depth));
                }
                b'[' => {
                    return self.scan_with_copy(|copy| copy.decode_array(selector, values, depth));
                }
                b'"' => {
                    return self
                        .scan_with_copy(|copy| copy.decode_embedded(selector, values, depth));
                }
                _ => {}
            }
        }
        match selector.slot {
            Some(slot) => self.decode_scalar(slot, values, depth),
            None => self.skip_value(depth),
        }
    }

    #[inline(never)]
    fn decode_embedded(
        &mut self,
        selector: &FieldSelector,
        values: &mut FieldValues,
        depth: usize,
    ) -> Decoded {
        let buffer = &mut Vec::new();
        decode_string(
            self.read_string()?.decode_text(buffer)?,
            selector,
            values,
            depth,
        )
    }

    #[inline(never)]
    fn decode_array(
        &mut self,
        selector: &FieldSelector,
        values: &mut FieldValues,
        depth: usize,
    ) -> Decoded {
        let (depth, mut indices) = (increment_depth(depth)?, 0..);
        self.visit_elements(b']', |scanner| {
            match indices
                .next()
                .and_then(|index| selector.find_element(index))
            {
                Some(child) => scanner.decode_value(child, values, depth),
                None => scanner.skip_value(depth),
            }
        })
    }

    #[inline(never)]
    fn decode_object(
        &mut self,
        selector: &FieldSelector,
        values: &mut FieldValues,
        depth: usize,
    ) -> Decoded {
        let child_depth = increment_depth(depth)?;
        let (mut summary, buffer) = (ObjectSummary::default(), &mut Vec::new());
        self.visit_members(
            #[inline(always)]
            |scanner, name| {
                let name = name.decode_text(buffer)?;
                summary.add_member(name, scanner.position);
                match selector.find_child(name) {
                    Some(child) => scanner.decode_value(child, values, child_depth),
                    None => scanner.skip_value(child_depth),
                }
            },
        )?;
        match summary.find_connect_payload() {
            Some(position) if depth == 0 => {
                Self { position, ..*self }.decode_value(selector, values, child_depth)
            }
            _ => Ok(()),
        }
    }

    #[inline(always)]
    fn decode_scalar(&mut self, slot: Slot, values: &mut FieldValues, depth: usize) -> Decoded {
        match self.peek_byte()? {
            b'"' => values.set(slot, self.read_string()?.decode_text(&mut Vec::new())?),
            b'[' | b'{' => self.scan_with_copy(|copy| copy.unwrap_scalar(slot, values, depth))?,
            _ => match self.read_literal()? {
                b"null" => {}
                literal if literal.contains(&b'.') => {
                    let number = serde_json::from_slice(literal).map_err(|_| Malformed)?;
                    values.set_float(slot, number);
                }
                literal => values.set(slot, literal),
            },
        }
        Ok(())
    }

    /// Decodes the scalar in a Kafka Connect envelope or a single-member object. Any other object or
    /// array is compound.
    #[inline(never)]
    fn unwrap_scalar(&mut self, slot: Slot, values: &mut FieldValues, depth: usize) -> Decoded {
        let child_depth = increment_depth(depth)?;
        let (mut summary, buffer) = (ObjectSummary::default(), &mut Vec::new());
        match self.peek_byte()? {
            b'{' => self.visit_members(|scanner, name| {
                summary.add_member(name.decode_text(buffer)?, scanner.position);
                scanner.skip_value(child_depth)
            })?,
            _ => self.skip_nested_value(child_depth)?,
        }
        match (summary.find_connect_payload()).or(summary.find_single_member()) {
            Some(position) => {
                Self { position, ..*self }.decode_scalar(slot, values, child_depth)?
            }
            None => values.set_compound_value(slot),
        }
        Ok(())
    }
}
