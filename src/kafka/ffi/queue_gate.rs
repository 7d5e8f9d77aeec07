//! Delays the decompression of a fetch response until the consumer's queue is empty.
//!
//! librdkafka's own queue limit ignores keys and headers. It also restarts the rotation of
//! partitions whenever the queue fills, so that the first partitions with a backlog starve the rest.

use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Duration;

use super::{Owned, rd};

/// librdkafka also empties the queue without returning to the consumer, if it has only control
/// records or outdated events.
const CHECK_INTERVAL: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(super) struct QueueGate {
    queue: Mutex<Option<Owned<rd::rd_kafka_queue_t>>>,
    emptied: Condvar,
}

impl QueueGate {
    /// Returns the pointer of `queue`, which is valid until `destroy_queue`.
    pub fn set_queue(&self, queue: Owned<rd::rd_kafka_queue_t>) -> *mut rd::rd_kafka_queue_t {
        self.lock_queue().insert(queue).as_ptr()
    }

    /// Also releases the waiting threads, which destroying the client joins.
    pub fn destroy_queue(&self) {
        *self.lock_queue() = None;
    }

    pub fn wait_until_empty(&self) {
        // SAFETY: the lock keeps the queue live.
        let has_events =
            |queue: &Owned<_>| unsafe { rd::rd_kafka_queue_length(queue.as_ptr()) } > 0;
        let mut queue = self.lock_queue();
        while queue.as_ref().is_some_and(has_events) {
            (queue, _) = (self.emptied.wait_timeout(queue, CHECK_INTERVAL))
                .expect("no panic under the lock");
        }
    }

    pub fn notify_empty(&self) {
        self.emptied.notify_all();
    }

    fn lock_queue(&self) -> MutexGuard<'_, Option<Owned<rd::rd_kafka_queue_t>>> {
        self.queue.lock().expect("no panic under the lock")
    }
}
