//! What a step needs and leaves on disk: blobs, archives, git mirrors, logs and pictures.

pub mod archive;
pub mod blobs;
pub mod chunks;
pub mod files;
pub mod git;
pub mod limits;
pub mod mirror;
pub mod picture;
pub mod scan;

/// Runs file or git work off the event loop.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and is about to drop this task too.
        Err(_) => std::future::pending().await,
    }
}
