//! The admin client against old, slow and faulty brokers.

mod malformed;
mod oldest_broker;
mod slow_broker;
mod versions;

use kafka_protocol::messages::ApiKey;

const LAG: &str = "kfresh_consumer_lag";

/// Lowers the maximum version of each API in `limits`, or removes the API if the limit is `None`.
/// Edits only ApiVersions v0, which the admin client sends and librdkafka does not.
pub fn limit_api_versions(api: ApiKey, frame: &mut [u8], limits: &[(ApiKey, Option<i16>)]) {
    let Some((header, entries)) = frame
        .split_at_mut_checked(14)
        .filter(|_| api == ApiKey::ApiVersions)
    else {
        return;
    };
    if entries.len() != 6 * u32::from_be_bytes(header[10..].try_into().unwrap()) as usize {
        return;
    }
    for entry in entries.chunks_mut(6) {
        match limits
            .iter()
            .find(|(api, _)| (*api as i16).to_be_bytes() == entry[..2])
        {
            Some((_, Some(max_version))) => entry[4..].copy_from_slice(&max_version.to_be_bytes()),
            Some((_, None)) => entry[..2].copy_from_slice(&i16::MAX.to_be_bytes()),
            None => {}
        }
    }
}
