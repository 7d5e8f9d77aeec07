//! Recognizes the prefixes and headers with which serializers identify a record's schema.

use std::borrow::Cow;
use std::ffi::CStr;
use std::io::Read;

use flate2::bufread::ZlibDecoder;

use super::fields::Decoded;
use super::schemas::SchemaId;
use crate::model::audit::Undecodable::{self, ApicurioFraming, GlueFraming, Malformed, Oversized};

/// Returns the value of a record's last header with the given name.
pub type GetHeader<'a, 'b> = &'b dyn Fn(&CStr) -> Option<&'a [u8]>;

/// The names that differ between a record's key and its payload.
pub struct RecordPart {
    pub subject_suffix: &'static str,
    confluent_header: &'static CStr,
    apicurio_headers: [&'static CStr; 3],
}

impl RecordPart {
    /// True if the part is binary, so that the byte of a space may be an Avro number.
    pub fn has_schema_header(&self, get_header: GetHeader) -> bool {
        let mut names = self.apicurio_headers.iter().chain([&self.confluent_header]);
        names.any(|name| get_header(name).is_some())
    }
}

pub const KEY: RecordPart = RecordPart {
    subject_suffix: "key",
    confluent_header: c"__key_schema_id",
    apicurio_headers: [
        c"apicurio.key.globalId",
        c"apicurio.key.contentId",
        c"apicurio.key.artifactId",
    ],
};

pub const PAYLOAD: RecordPart = RecordPart {
    subject_suffix: "value",
    confluent_header: c"__value_schema_id",
    apicurio_headers: [
        c"apicurio.value.globalId",
        c"apicurio.value.contentId",
        c"apicurio.value.artifactId",
    ],
};

pub enum Frame<'a> {
    /// A schema of a Confluent-compatible registry.
    Confluent {
        id: SchemaId,
        /// Protobuf's message indexes, if they are in a header and not at the start of `body`.
        message_indexes: Option<&'a [u8]>,
        body: &'a [u8],
    },
    /// A schema that kfresh cannot fetch. `reason` applies unless `body` is JSON.
    Foreign {
        reason: Undecodable,
        body: Cow<'a, [u8]>,
    },
}

impl<'a> Frame<'a> {
    pub fn from_prefix(id: SchemaId, body: &'a [u8]) -> Self {
        Self::Confluent {
            id,
            message_indexes: None,
            body,
        }
    }
}

impl RecordPart {
    /// Returns `None` if `bytes` is unframed. As in Confluent's deserializers, a header takes
    /// precedence over a prefix. A compressed body may expand to `max_bytes`.
    pub fn parse_frame<'a>(
        &self,
        bytes: &'a [u8],
        get_header: GetHeader<'a, '_>,
        max_bytes: u64,
    ) -> Decoded<Option<Frame<'a>>> {
        if let Some(header) = get_header(self.confluent_header) {
            let guid = header
                .strip_prefix(&[1])
                .and_then(<[u8]>::split_first_chunk);
            let guid = guid.map(|(guid, rest)| (SchemaId::Guid(*guid), rest));
            let (id, rest) = guid.or_else(|| split_schema_id(header)).ok_or(Malformed)?;
            return Ok(Some(Frame::Confluent {
                id,
                message_indexes: Some(rest),
                body: bytes,
            }));
        }
        let mut apicurio_headers = self.apicurio_headers.iter();
        let (reason, body) = match bytes {
            _ if apicurio_headers.any(|name| get_header(name).is_some()) => {
                (ApicurioFraming, bytes.into())
            }
            _ if let Some((id, body)) = split_schema_id(bytes) => {
                return Ok(Some(Frame::from_prefix(id, body)));
            }
            // The magic byte and an 8-byte id, whose high half is zero.
            [0, 0, 0, 0, 0, _, _, _, _, body @ ..] => (ApicurioFraming, body.into()),
            // The header version, the compression type and a 16-byte id.
            [3, 0, rest @ ..] if rest.len() > 16 => (GlueFraming, rest[16..].into()),
            [3, 5, rest @ ..] if rest.len() > 16 => {
                (GlueFraming, decompress(&rest[16..], max_bytes)?.into())
            }
            _ => return Ok(None),
        };
        Ok(Some(Frame::Foreign { reason, body }))
    }
}

/// Splits Confluent's wire format into schema id and body. Schema ids start at 1.
#[inline]
pub fn split_schema_id(bytes: &[u8]) -> Option<(SchemaId, &[u8])> {
    let (id, body) = bytes.strip_prefix(&[0])?.split_first_chunk()?;
    let id = u32::from_be_bytes(*id);
    (id > 0).then_some((SchemaId::Number(id), body))
}

fn decompress(compressed: &[u8], max_bytes: u64) -> Decoded<Vec<u8>> {
    let mut body = Vec::new();
    let mut reader = ZlibDecoder::new(compressed).take(max_bytes.saturating_add(1));
    match reader.read_to_end(&mut body) {
        Ok(length) if length as u64 > max_bytes => Err(Oversized),
        Ok(_) => Ok(body),
        Err(_) => Err(GlueFraming),
    }
}

/// Returns `payload` without its prefix, and decompressed to at most `max_bytes`.
pub fn strip_framing(payload: &[u8], max_bytes: u64) -> Option<Cow<'_, [u8]>> {
    Some(
        match PAYLOAD.parse_frame(payload, &|_| None, max_bytes).ok()? {
            Some(Frame::Confluent { body, .. }) => body.into(),
            Some(Frame::Foreign { body, .. }) => body,
            None => payload.into(),
        },
    )
}
