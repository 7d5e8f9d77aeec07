//! Fills librdkafka's metadata cache, so that a consumer does not wait for its periodic refresh.

use std::ffi::c_int;

use super::{Handle, Owned, rd, to_c_string};
use crate::model::{BrokerId, Name};

const TIMEOUT_MS: c_int = 5_000;

/// librdkafka matches the topics of a reply to its request in quadratic time.
const MAX_TOPICS_PER_REQUEST: usize = 250;

impl Handle {
    /// Requests the leaders of the distinct `topics` from `broker`, without waiting. On failure,
    /// librdkafka's own metadata refresh, which may go to a frozen broker, loads them.
    pub fn request_leaders(&self, broker: BrokerId, topics: &[Name]) {
        let names: Vec<_> = topics
            .iter()
            .filter_map(|name| to_c_string(name).ok())
            .collect();
        for batch in names.chunks(MAX_TOPICS_PER_REQUEST) {
            let mut pointers: Vec<_> = batch.iter().map(|name| name.as_ptr()).collect();
            let mut message = [0; 128];
            // SAFETY: the client is live, and each function copies its arguments.
            unsafe {
                let operation = rd::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY;
                let options = rd::rd_kafka_AdminOptions_new(self.as_ptr(), operation);
                let options = Owned::new_non_null(options, rd::rd_kafka_AdminOptions_destroy);
                let (message, size) = (message.as_mut_ptr(), message.len());
                rd::rd_kafka_AdminOptions_set_request_timeout(
                    options.as_ptr(),
                    TIMEOUT_MS,
                    message,
                    size,
                );
                rd::rd_kafka_AdminOptions_set_broker(options.as_ptr(), broker, message, size);
                let topics = rd::rd_kafka_TopicCollection_of_topic_names(
                    pointers.as_mut_ptr(),
                    pointers.len(),
                );
                let topics = Owned::new_non_null(topics, rd::rd_kafka_TopicCollection_destroy);
                // `discard_events` releases the result.
                let queue = rd::rd_kafka_queue_get_main(self.as_ptr());
                let queue = Owned::new_non_null(queue, rd::rd_kafka_queue_destroy);
                rd::rd_kafka_DescribeTopics(
                    self.as_ptr(),
                    topics.as_ptr(),
                    options.as_ptr(),
                    queue.as_ptr(),
                );
            }
        }
    }
}
