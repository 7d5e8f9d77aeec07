//! Request failures, and Kafka's error codes as reasons.

use std::{fmt, io};

use kafka_protocol::ResponseError;

use crate::model::Reason;

/// The failure of a whole request. `detail` may quote the broker, so redact it before logging it.
#[derive(Debug)]
pub struct RequestError {
    pub reason: Reason,
    pub detail: String,
    /// True if the reply exceeded the size limit, so that a smaller batch may succeed.
    pub is_oversized: bool,
}

impl RequestError {
    pub fn new(reason: Reason, detail: impl fmt::Display) -> Self {
        Self {
            reason,
            detail: format!("{detail:#}"),
            is_oversized: false,
        }
    }
}

impl From<io::Error> for RequestError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::new(
                Reason::Unreachable,
                "the broker closed the connection; check security.protocol",
            ),
            _ => Self::new(Reason::Unreachable, error),
        }
    }
}

pub fn check_error_code(error_code: i16) -> Result<(), Reason> {
    use ResponseError::*;
    let Some(error) = ResponseError::try_from_code(error_code) else {
        return Ok(());
    };
    Err(match error {
        TopicAuthorizationFailed
        | GroupAuthorizationFailed
        | ClusterAuthorizationFailed
        | TransactionalIdAuthorizationFailed => Reason::Denied,
        SaslAuthenticationFailed => Reason::Authentication,
        RequestTimedOut => Reason::Timeout,
        LeaderNotAvailable | NotLeaderOrFollower | FencedLeaderEpoch | UnknownLeaderEpoch
        | OffsetNotAvailable => Reason::NoLeader,
        NotCoordinator | CoordinatorNotAvailable | CoordinatorLoadInProgress => {
            Reason::NoCoordinator
        }
        UnknownTopicOrPartition | UnknownTopicId | GroupIdNotFound => Reason::NotFound,
        OffsetOutOfRange => Reason::OutOfRange,
        UnsupportedVersion => Reason::Unsupported,
        _ => {
            tracing::debug!(error_code, %error, "a broker returned an unexpected error");
            Reason::Other
        }
    })
}
