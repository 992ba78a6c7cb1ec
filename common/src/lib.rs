//! Files, git and output scanning, as the coordinator, the agent and the client all use them.

pub mod archive;
pub mod blobs;
pub mod chunks;
pub mod files;
pub mod git;
pub mod limits;
pub mod mirror;
pub mod picture;
pub mod scan;

/// A short name for some texts: equal texts, equal names.
pub fn key<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> String {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher
            .update(&(part.as_ref().len() as u64).to_le_bytes())
            .update(part.as_ref());
    }
    hasher.finalize().to_hex()[..16].to_owned()
}

/// Runs file or git work off the event loop.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and is about to drop this task too.
        Err(_) => std::future::pending().await,
    }
}

/// A size as people read it.
pub fn bytes(size: u64) -> String {
    let units = ["KiB", "MiB", "GiB", "TiB"].into_iter().zip(1..);
    match units.filter(|(_, power)| size >> (10 * power) > 0).last() {
        Some((unit, power)) => format!("{:.1} {unit}", size as f64 / (1u64 << (10 * power)) as f64).replace(".0 ", " "),
        None => format!("{size} bytes"),
    }
}

/// `1 commit`, `2 commits`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
