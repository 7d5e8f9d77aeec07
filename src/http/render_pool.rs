//! Runs CPU-bound rendering off the runtime's only thread, with bounded concurrency.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Requests wait only for others in the same pool, in order of arrival.
#[derive(Clone)]
pub struct RenderPool(Arc<Semaphore>);

pub struct RenderPermit(OwnedSemaphorePermit);

impl RenderPool {
    pub fn new(thread_count: usize) -> Self {
        Self(Arc::new(Semaphore::new(thread_count)))
    }

    pub async fn acquire_permit(&self) -> RenderPermit {
        let permit = self.0.clone().acquire_owned().await;
        RenderPermit(permit.expect("the semaphore is never closed"))
    }
}

impl RenderPermit {
    /// Holds the permit until `render` returns, even if the client disconnects before that.
    pub async fn run_blocking<T: Send + 'static>(
        self,
        render: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let task = tokio::task::spawn_blocking(move || {
            let _permit = self.0;
            render()
        });
        task.await.expect("rendering does not panic")
    }
}
