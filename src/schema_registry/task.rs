//! Runs a bounded number of registry tasks on background threads.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};

/// Starts a detached thread.
pub type SpawnThread = fn(Box<dyn FnOnce() + Send>) -> std::io::Result<()>;

pub struct TaskSpawner {
    spawn_thread: SpawnThread,
    /// Each running task holds a clone.
    permit: Arc<()>,
}

impl TaskSpawner {
    pub fn new(spawn_thread: SpawnThread) -> Self {
        Self {
            spawn_thread,
            permit: Arc::default(),
        }
    }

    /// Returns the receiver of the result of `run`, or `None` if `max_running` tasks are running
    /// or no thread can be started.
    pub fn try_spawn<T: Send + 'static>(
        &self,
        max_running: usize,
        run: impl FnOnce() -> T + Send + 'static,
    ) -> Option<Receiver<T>> {
        if Arc::strong_count(&self.permit) > max_running {
            return None;
        }
        let (permit, (sender, receiver)) = (self.permit.clone(), mpsc::channel());
        let task = move || {
            let result = run();
            drop(permit);
            _ = sender.send(result);
        };
        (self.spawn_thread)(Box::new(task)).ok().map(|()| receiver)
    }
}
