//! Reads and skips JSON tokens and values.

use crate::decode::fields::{Decoded, increment_depth};
use crate::model::audit::Undecodable::Malformed;
use crate::support::intrinsics::find_in_chunk;

/// Indexed by byte: whether it can be part of a number or keyword.
static IS_LITERAL_BYTE: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0u8);
    while byte.is_ascii() {
        table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.');
        byte += 1;
    }
    table
};

#[derive(Clone, Copy)]
pub struct Scanner<'a> {
    pub text: &'a [u8],
    pub position: usize,
}

/// The content of a JSON string literal, with its escape sequences.
#[derive(Clone, Copy)]
pub struct RawString<'a> {
    content: &'a [u8],
    is_escaped: bool,
}

impl<'a> RawString<'a> {
    /// Returns the text, which is stored in `buffer` if it has escape sequences.
    #[inline(always)]
    pub fn decode_text(self, buffer: &'a mut Vec<u8>) -> Decoded<&'a [u8]> {
        if !self.is_escaped {
            return Ok(self.content);
        }
        unescape_text(self.content, buffer)?;
        Ok(buffer)
    }
}

#[cold]
fn unescape_text(content: &[u8], buffer: &mut Vec<u8>) -> Decoded {
    let literal = [b"\"", content, b"\""].concat();
    let text: String = serde_json::from_slice(&literal).map_err(|_| Malformed)?;
    *buffer = text.into_bytes();
    Ok(())
}

impl<'a> Scanner<'a> {
    /// Passes a copy to `scan`, which is not inlined, so that the fields of `self` stay in registers.
    #[inline(always)]
    pub fn scan_with_copy(&mut self, scan: impl FnOnce(&mut Self) -> Decoded) -> Decoded {
        let mut copy = *self;
        let result = scan(&mut copy);
        self.position = copy.position;
        result
    }

    #[inline(always)]
    pub fn skip_value(&mut self, depth: usize) -> Decoded {
        match self.peek_byte()? {
            b'"' => self.read_string().map(drop),
            b'{' | b'[' => {
                self.scan_with_copy(|copy| copy.skip_nested_value(increment_depth(depth)?))
            }
            _ => self.read_literal().map(drop),
        }
    }

    #[inline(never)]
    pub fn skip_nested_value(&mut self, depth: usize) -> Decoded {
        if self.peek_byte()? == b'{' {
            self.visit_members(
                #[inline(always)]
                |scanner, _| scanner.skip_value(depth),
            )
        } else {
            self.visit_elements(
                b']',
                #[inline(always)]
                |scanner| scanner.skip_value(depth),
            )
        }
    }

    #[inline(always)]
    pub fn visit_members(
        &mut self,
        mut visit_value: impl FnMut(&mut Self, RawString<'a>) -> Decoded,
    ) -> Decoded {
        self.visit_elements(
            b'}',
            #[inline(always)]
            |scanner| {
                if !scanner.is_at_byte(b'"') {
                    return Err(Malformed);
                }
                let name = scanner.read_string()?;
                if !scanner.is_at_byte(b':') {
                    return Err(Malformed);
                }
                scanner.position += 1;
                visit_value(scanner, name)
            },
        )
    }

    /// `position` must be at the opening bracket.
    #[inline(always)]
    pub fn visit_elements(
        &mut self,
        closing_bracket: u8,
        mut visit_element: impl FnMut(&mut Self) -> Decoded,
    ) -> Decoded {
        let mut scanner = Self {
            position: self.position + 1,
            ..*self
        };
        if scanner.peek_byte()? != closing_bracket {
            loop {
                visit_element(&mut scanner)?;
                if !scanner.is_at_byte(b',') {
                    break;
                }
                scanner.position += 1;
            }
        }
        if !scanner.is_at_byte(closing_bracket) {
            return Err(Malformed);
        }
        self.position = scanner.position + 1;
        Ok(())
    }

    /// `position` must be at the opening quote.
    #[inline(always)]
    pub fn read_string(&mut self) -> Decoded<RawString<'a>> {
        let start = self.position + 1;
        let (mut index, mut is_escaped) = (start, false);
        loop {
            index = find_quote_or_backslash(self.text, index).ok_or(Malformed)?;
            if self.text[index] == b'"' {
                self.position = index + 1;
                return Ok(RawString {
                    content: &self.text[start..index],
                    is_escaped,
                });
            }
            (index, is_escaped) = (index + 2, true);
        }
    }

    /// Reads a number or keyword, including Python's `NaN`, `Infinity` and `-Infinity`.
    #[inline(always)]
    pub fn read_literal(&mut self) -> Decoded<&'a [u8]> {
        let start = self.position;
        while (self.text.get(self.position)).is_some_and(|&byte| IS_LITERAL_BYTE[usize::from(byte)])
        {
            self.position += 1;
        }
        let word = &self.text[start..self.position];
        match word {
            [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..] => Ok(word),
            b"true" | b"false" | b"null" | b"NaN" | b"Infinity" | b"-Infinity" => Ok(word),
            _ => Err(Malformed),
        }
    }

    /// Skips whitespace and returns the next byte without consuming it.
    #[inline(always)]
    pub fn peek_byte(&mut self) -> Decoded<u8> {
        loop {
            let byte = *self.text.get(self.position).ok_or(Malformed)?;
            if byte > b' ' || !byte.is_ascii_whitespace() {
                return Ok(byte);
            }
            self.position += 1;
        }
    }

    /// Skips whitespace, and returns whether the next byte is `expected`.
    #[inline(always)]
    fn is_at_byte(&mut self, expected: u8) -> bool {
        self.text.get(self.position) == Some(&expected) || self.peek_byte() == Ok(expected)
    }
}

/// Returns the index of the first quote or backslash in `text` from `start`.
#[inline(always)]
fn find_quote_or_backslash(text: &[u8], start: usize) -> Option<usize> {
    // A call to `memchr` is faster only for long strings.
    const MAX_INLINE_BYTES: usize = 128;
    let mut index = start;
    while let Some(chunk) = text.get(index..index + 16) {
        if let Some(offset) = find_in_chunk(chunk.try_into().ok()?, [b'"', b'\\']) {
            return Some(index + offset);
        }
        index += 16;
        if index - start == MAX_INLINE_BYTES {
            return memchr::memchr2(b'"', b'\\', &text[index..]).map(|offset| index + offset);
        }
    }
    while !matches!(text.get(index)?, b'"' | b'\\') {
        index += 1;
    }
    Some(index)
}
