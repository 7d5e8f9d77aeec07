//! Selects fields by path, and stores their decoded values.

use crate::model::audit::Undecodable;

/// The maximum nesting depth of a payload.
pub const MAX_DEPTH: usize = 128;

pub type Decoded<T = ()> = Result<T, Undecodable>;

/// Returns `depth + 1`, or `TooDeep` if that exceeds `MAX_DEPTH`.
#[inline]
pub fn increment_depth(depth: usize) -> Decoded<usize> {
    if depth < MAX_DEPTH {
        Ok(depth + 1)
    } else {
        Err(Undecodable::TooDeep)
    }
}

/// Like `==`, without a call to `memcmp` for the lengths of most names and ids.
#[inline(always)]
pub fn is_equal(left: &[u8], right: &[u8]) -> bool {
    #[inline(always)]
    fn has_equal_ends<const N: usize>(left: &[u8], right: &[u8]) -> bool {
        left.first_chunk::<N>() == right.first_chunk()
            && left.last_chunk::<N>() == right.last_chunk()
    }
    left.len() == right.len()
        && match left.len() {
            4..8 => has_equal_ends::<4>(left, right),
            8..=16 => has_equal_ends::<8>(left, right),
            _ => left == right,
        }
}

/// The index of a selected field in `FieldValues`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Slot(usize);

/// A prefix tree of the selected paths, so that one pass over a payload decodes all of them.
#[derive(Debug, Default)]
pub struct FieldSelector {
    pub slot: Option<Slot>,
    pub children: Vec<(String, FieldSelector)>,
}

impl FieldSelector {
    /// Selects `path` and returns its slot. An empty `path` selects the root value.
    pub fn add_path(&mut self, path: &[String]) -> Slot {
        let next_slot = Slot(self.count_slots());
        let mut node = self;
        for name in path {
            let existing_index = node.children.iter().position(|(child, _)| child == name);
            let index = existing_index.unwrap_or_else(|| {
                node.children.push((name.clone(), Self::default()));
                node.children.len() - 1
            });
            node = &mut node.children[index].1;
        }
        *node.slot.get_or_insert(next_slot)
    }

    fn count_slots(&self) -> usize {
        let descendant_count: usize = self
            .children
            .iter()
            .map(|(_, child)| child.count_slots())
            .sum();
        descendant_count + usize::from(self.slot.is_some())
    }

    #[inline(always)]
    pub fn find_child(&self, name: &[u8]) -> Option<&Self> {
        for (child_name, child) in &self.children {
            if is_equal(child_name.as_bytes(), name) {
                return Some(child);
            }
        }
        None
    }

    /// Returns the selector of the array element at `index`.
    pub fn find_element(&self, index: usize) -> Option<&Self> {
        self.find_child(itoa::Buffer::new().format(index).as_bytes())
    }

    pub fn has_element_selector(&self) -> bool {
        let mut names = self.children.iter().map(|(name, _)| name);
        names.any(|name| name.bytes().all(|byte| byte.is_ascii_digit()))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Value {
    Absent,
    Text(usize, usize),
    Compound,
}

/// The selected fields of one payload, as text. The buffers are reused between records.
pub struct FieldValues {
    slots: Vec<Value>,
    text: Vec<u8>,
}

impl FieldValues {
    pub fn new(selector: &FieldSelector) -> Self {
        Self {
            slots: vec![Value::Absent; selector.count_slots()],
            text: Vec::new(),
        }
    }

    #[inline]
    pub fn clear(&mut self) {
        self.slots.fill(Value::Absent);
        self.text.clear();
    }

    /// Makes the fields of `selector` and of its descendants absent.
    pub fn clear_selected(&mut self, selector: &FieldSelector) {
        if let Some(slot) = selector.slot {
            self.slots[slot.0] = Value::Absent;
        }
        for (_, child) in &selector.children {
            self.clear_selected(child);
        }
    }

    /// `None` if the field is absent, null, empty or compound.
    #[inline]
    pub fn get(&self, slot: Slot) -> Option<&[u8]> {
        match self.slots[slot.0] {
            Value::Text(start, end) if start < end => Some(&self.text[start..end]),
            _ => None,
        }
    }

    /// True if the field in `slot` is not a scalar.
    #[inline]
    pub fn is_compound(&self, slot: Slot) -> bool {
        self.slots[slot.0] == Value::Compound
    }

    #[inline(always)]
    pub fn set(&mut self, slot: Slot, text: &[u8]) {
        let start = self.text.len();
        self.text.extend_from_slice(text);
        self.slots[slot.0] = Value::Text(start, self.text.len());
    }

    pub fn set_integer(&mut self, slot: Slot, number: impl itoa::Integer) {
        self.set(slot, itoa::Buffer::new().format(number).as_bytes());
    }

    pub fn set_boolean(&mut self, slot: Slot, value: bool) {
        self.set(slot, if value { b"true" } else { b"false" });
    }

    /// Stores a non-integer `number` as compound: it has no canonical text to compare with a key.
    pub fn set_float(&mut self, slot: Slot, number: f64) {
        const MAX_EXACT_INTEGER: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
        if number.fract() == 0.0 && number.abs() <= MAX_EXACT_INTEGER {
            self.set_integer(slot, number as i64);
        } else {
            self.set_compound_value(slot);
        }
    }

    pub fn set_compound_value(&mut self, slot: Slot) {
        self.slots[slot.0] = Value::Compound;
    }
}

pub fn format_uuid(bytes: [u8; 16]) -> String {
    let mut text = format!("{:032x}", u128::from_be_bytes(bytes));
    for index in [20, 16, 12, 8] {
        text.insert(index, '-');
    }
    text
}

/// Parses `text` as a decimal integer.
#[inline]
pub fn parse_integer(text: &[u8]) -> Option<i64> {
    if matches!(text.len(), 1..=18) && text.iter().all(u8::is_ascii_digit) {
        return Some(
            text.iter()
                .fold(0, |number, digit| number * 10 + i64::from(digit - b'0')),
        );
    }
    str::from_utf8(text).ok()?.parse().ok()
}
