//! Raw Kafka requests over a blocking socket.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Result, bail};
use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{self, ApiKey, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, StrBytes};

/// Maps a request type to its response type. The crate's trait also needs its broker-side code.
pub trait Request: Encodable + HeaderVersion {
    const KEY: ApiKey;
    type Response: Decodable + HeaderVersion;
}

macro_rules! requests {
    ($($key:ident: $request:ident -> $response:ident,)*) => {$(
        impl Request for messages::$request {
            const KEY: ApiKey = ApiKey::$key;
            type Response = messages::$response;
        }
    )*};
}

requests! {
    AlterClientQuotas: AlterClientQuotasRequest -> AlterClientQuotasResponse,
    AlterPartitionReassignments: AlterPartitionReassignmentsRequest -> AlterPartitionReassignmentsResponse,
    AlterShareGroupOffsets: AlterShareGroupOffsetsRequest -> AlterShareGroupOffsetsResponse,
    ConsumerGroupHeartbeat: ConsumerGroupHeartbeatRequest -> ConsumerGroupHeartbeatResponse,
    CreateAcls: CreateAclsRequest -> CreateAclsResponse,
    CreatePartitions: CreatePartitionsRequest -> CreatePartitionsResponse,
    CreateTopics: CreateTopicsRequest -> CreateTopicsResponse,
    DeleteAcls: DeleteAclsRequest -> DeleteAclsResponse,
    DeleteGroups: DeleteGroupsRequest -> DeleteGroupsResponse,
    DeleteRecords: DeleteRecordsRequest -> DeleteRecordsResponse,
    DeleteTopics: DeleteTopicsRequest -> DeleteTopicsResponse,
    ElectLeaders: ElectLeadersRequest -> ElectLeadersResponse,
    Fetch: FetchRequest -> FetchResponse,
    FindCoordinator: FindCoordinatorRequest -> FindCoordinatorResponse,
    JoinGroup: JoinGroupRequest -> JoinGroupResponse,
    ListGroups: ListGroupsRequest -> ListGroupsResponse,
    ListOffsets: ListOffsetsRequest -> ListOffsetsResponse,
    Metadata: MetadataRequest -> MetadataResponse,
    OffsetCommit: OffsetCommitRequest -> OffsetCommitResponse,
    OffsetFetch: OffsetFetchRequest -> OffsetFetchResponse,
    Produce: ProduceRequest -> ProduceResponse,
    ShareGroupHeartbeat: ShareGroupHeartbeatRequest -> ShareGroupHeartbeatResponse,
    StreamsGroupHeartbeat: StreamsGroupHeartbeatRequest -> StreamsGroupHeartbeatResponse,
    SyncGroup: SyncGroupRequest -> SyncGroupResponse,
}

/// Converts `text` to any of the protocol's string types.
pub fn to_protocol_string<T: From<StrBytes>>(text: &str) -> T {
    StrBytes::from_string(text.to_owned()).into()
}

/// Converts a response's error code to a `Result`.
pub fn check_error_code(code: i16) -> Result<()> {
    match ResponseError::try_from_code(code) {
        Some(error) => bail!(error),
        None => Ok(()),
    }
}

/// Reads one frame, including its 4-byte length prefix.
pub fn read_frame(stream: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut frame = vec![0; 4 + u32::from_be_bytes(length) as usize];
    frame[..4].copy_from_slice(&length);
    stream.read_exact(&mut frame[4..])?;
    Ok(frame)
}

pub struct Connection(TcpStream);

impl Connection {
    pub fn open(address: &str, timeout: Duration) -> Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(timeout))?;
        stream.set_write_timeout(Some(timeout))?;
        Ok(Self(stream))
    }

    pub fn exchange_request<R: Request>(
        &mut self,
        version: i16,
        request: &R,
    ) -> Result<R::Response> {
        self.send(version, request)?;
        self.receive::<R>(version)
    }

    /// Sends `request` without waiting. Responses arrive in request order.
    pub fn send<R: Request>(&mut self, version: i16, request: &R) -> Result<()> {
        let mut frame = vec![0; 4];
        RequestHeader::default()
            .with_request_api_key(R::KEY as i16)
            .with_request_api_version(version)
            .with_client_id(Some(to_protocol_string("harness")))
            .encode(&mut frame, R::header_version(version))?;
        request.encode(&mut frame, version)?;
        let length = u32::try_from(frame.len() - 4)?;
        frame[..4].copy_from_slice(&length.to_be_bytes());
        Ok(self.0.write_all(&frame)?)
    }

    pub fn receive<R: Request>(&mut self, version: i16) -> Result<R::Response> {
        let mut response = Bytes::from(read_frame(&mut self.0)?).slice(4..);
        ResponseHeader::decode(&mut response, R::Response::header_version(version))?;
        R::Response::decode(&mut response, version)
    }
}
