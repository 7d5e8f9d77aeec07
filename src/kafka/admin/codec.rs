//! Encodes request frames, and decodes replies with bounded allocation.

use std::ops::Range;

use anyhow::ensure;
use bytes::{Buf, Bytes};
use kafka_protocol::messages::{RequestHeader, ResponseHeader};
use kafka_protocol::protocol::buf::{ByteBuf, NotEnoughBytesError};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion};

use super::request::{Request, to_protocol_string};

/// The maximum number of elements in one array of a reply.
const MAX_ARRAY_LENGTH: usize = 1 << 20;
/// The maximum number of fields in a reply: the metadata of about a million partitions.
const MAX_FIELD_COUNT: usize = 16 << 20;

/// Returns the frame with its length prefix.
pub fn encode_request<R: Request>(
    request: &R,
    version: i16,
    correlation_id: i32,
    client_id: &str,
) -> anyhow::Result<Vec<u8>> {
    let mut frame = vec![0; 4];
    RequestHeader::default()
        .with_request_api_key(R::API_KEY as i16)
        .with_request_api_version(version)
        .with_correlation_id(correlation_id)
        .with_client_id(Some(to_protocol_string(client_id)))
        .encode(&mut frame, R::header_version(version))?;
    request.encode(&mut frame, version)?;
    let length = i32::try_from(frame.len() - 4)?;
    frame[..4].copy_from_slice(&length.to_be_bytes());
    Ok(frame)
}

/// `frame` has no length prefix. Trailing bytes are ignored, as in Kafka's Java client.
pub fn decode_response<R: Request>(
    frame: Bytes,
    version: i16,
    correlation_id: i32,
) -> anyhow::Result<R::Response> {
    let mut buffer = BoundedBuffer {
        bytes: frame,
        remaining_field_count: MAX_FIELD_COUNT,
    };
    let header = ResponseHeader::decode(&mut buffer, R::Response::header_version(version))?;
    ensure!(
        header.correlation_id == correlation_id,
        "correlation_id={} (expected {correlation_id})",
        header.correlation_id
    );
    R::Response::decode(&mut buffer, version)
}

/// `kafka-protocol` allocates an array for its declared length if that is at most `remaining()`,
/// and an element takes up to 100 times more memory than its encoding. This buffer understates
/// `remaining()`, which bounds both one allocation and their sum.
struct BoundedBuffer {
    bytes: Bytes,
    remaining_field_count: usize,
}

impl Buf for BoundedBuffer {
    fn remaining(&self) -> usize {
        (self.bytes.len().min(MAX_ARRAY_LENGTH)).min(self.remaining_field_count)
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes[..self.remaining()]
    }

    fn advance(&mut self, byte_count: usize) {
        self.remaining_field_count = self.remaining_field_count.saturating_sub(1);
        self.bytes.advance(byte_count);
    }
}

impl ByteBuf for BoundedBuffer {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.bytes.slice(range)
    }

    fn get_bytes(&mut self, size: usize) -> Bytes {
        self.bytes.split_to(size)
    }

    /// A string or byte field shares the frame's memory, so only the frame limits its size.
    fn try_get_bytes(&mut self, size: usize) -> Result<Bytes, NotEnoughBytesError> {
        self.bytes.try_get_bytes(size)
    }
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::*;

    use super::*;

    /// A Metadata v4 reply with no broker and `topic_count` topics of 9 zero bytes each.
    fn build_metadata_reply(topic_count: usize) -> Bytes {
        let mut frame = vec![0; 18];
        frame.extend((topic_count as i32).to_be_bytes());
        frame.resize(frame.len() + 9 * topic_count, 0);
        frame.into()
    }

    #[test]
    fn array_over_length_limit_is_rejected_although_frame_holds_it() {
        let decode = |count| decode_response::<MetadataRequest>(build_metadata_reply(count), 4, 0);
        assert_eq!(decode(3).unwrap().topics.len(), 3);
        let error = decode(MAX_ARRAY_LENGTH + 1).unwrap_err();
        assert!(error.to_string().contains("exceeds"), "{error}");
    }

    #[test]
    fn decoding_stops_at_field_limit() {
        let decode = |remaining_field_count| {
            let mut buffer = BoundedBuffer {
                bytes: build_metadata_reply(100).slice(4..),
                remaining_field_count,
            };
            MetadataResponse::decode(&mut buffer, 4)
        };
        assert!(decode(500).is_ok());
        assert!(decode(300).is_err());
    }

    #[test]
    fn reply_to_another_request_is_rejected() {
        let error = decode_response::<MetadataRequest>(build_metadata_reply(0), 4, 7).unwrap_err();
        assert_eq!(error.to_string(), "correlation_id=0 (expected 7)");
    }

    /// Mostly small bytes, which are valid lengths, so that decoding reaches nested structures.
    fn decode_random_replies<R: Request>() {
        let mut random = fastrand::Rng::with_seed(R::API_KEY as u64);
        let (mut decoded_count, mut rejected_count) = (0, 0);
        for version in R::VERSIONS {
            for _ in 0..2000 {
                let zero_percent = random.u8(10..100);
                let mut frame = vec![0; 4];
                frame.extend((0..random.usize(..300)).map(|_| match random.u8(..100) {
                    draw if draw < zero_percent => 0,
                    99 => random.u8(..),
                    98 => 0xff,
                    _ => random.u8(1..4),
                }));
                match decode_response::<R>(frame.into(), version, 0) {
                    Ok(_) => decoded_count += 1,
                    Err(_) => rejected_count += 1,
                }
            }
        }
        assert!(decoded_count > 0 && rejected_count > 0, "{:?}", R::API_KEY);
    }

    #[test]
    fn random_replies_never_panic() {
        decode_random_replies::<ApiVersionsRequest>();
        decode_random_replies::<SaslHandshakeRequest>();
        decode_random_replies::<SaslAuthenticateRequest>();
        decode_random_replies::<MetadataRequest>();
        decode_random_replies::<FetchRequest>();
        decode_random_replies::<ListOffsetsRequest>();
        decode_random_replies::<DescribeConfigsRequest>();
        decode_random_replies::<ListGroupsRequest>();
        decode_random_replies::<FindCoordinatorRequest>();
        decode_random_replies::<DescribeGroupsRequest>();
        decode_random_replies::<ConsumerGroupDescribeRequest>();
        decode_random_replies::<OffsetFetchRequest>();
    }
}
