//! Starts worker threads, and defines the messages that the poll worker receives.

use std::sync::mpsc::Sender;

use crate::analysis::Observation;

pub enum WorkerMessage {
    Observation(Box<Observation>),
    ReloadPolicy,
    Stop,
}

/// Sends `observation` to the poll worker. It is dropped if that worker has stopped.
pub fn send_observation(sender: &Sender<WorkerMessage>, observation: Observation) {
    _ = sender.send(WorkerMessage::Observation(observation.into()));
}

/// Starts a detached thread under the scheduling policy of librdkafka's threads.
pub fn spawn_worker(name: &str, run: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    std::thread::Builder::new().name(name.into()).spawn(|| {
        crate::kafka::set_batch_scheduling();
        run();
    })?;
    Ok(())
}
