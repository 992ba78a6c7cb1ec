//! Ctrl-C, SIGTERM and a closed terminal.

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Returns when one of them comes.
pub async fn wait() {
    tokio::select! {
        () = receive(SignalKind::interrupt()) => {}
        () = receive(SignalKind::terminate()) => {}
        () = receive(SignalKind::hangup()), if heeds_hangups() => {}
    }
}

async fn receive(kind: SignalKind) {
    match signal(kind) {
        Ok(mut signals) => signals.recv().await.unwrap_or_default(),
        Err(_) => std::future::pending().await,
    }
}

/// False under `nohup`. A handler would replace the order to ignore the signal.
fn heeds_hangups() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = ignored.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    // SIGHUP is signal 1, and has the lowest bit.
    mask.is_some_and(|mask| mask & 1 == 0)
}

/// A token that any of them cancels.
pub fn token() -> CancellationToken {
    let stop = CancellationToken::new();
    let stopper = stop.clone();
    tokio::spawn(async move {
        wait().await;
        stopper.cancel();
    });
    stop
}
