//! Following a command on a rig until it ends, while renewing the rig's lock.

use std::time::Duration;

use polysect_store::files;
use tokio::time::timeout;

use super::script::Rig;
use super::transport::{Handle, RigError};
use crate::process::{Ending, Limit, Pipes, Sink};

/// How often the lock is renewed.
pub const RENEWAL: Duration = Duration::from_secs(2);
/// How long a command that we stop has to clean up. `rig.sh` kills it after two seconds.
const GRACE: Duration = Duration::from_secs(3);
/// How long to wait for the last output.
const DRAIN: Duration = Duration::from_millis(200);

pub enum Watched {
    /// The command ended, and the status file holds this line. See [`Status`].
    Ended(String),
    /// It timed out or was cancelled.
    Stopped(Ending),
    Failed(RigError),
}

pub async fn watch(
    rig: &Rig,
    lock_secs: u64,
    handle: Handle,
    pipes: &mut Pipes,
    limit: Limit<'_>,
    sink: &mut impl Sink,
) -> Watched {
    let Handle { stdin, mut closed } = handle;
    let mut is_closed = false;
    // The channel stays open while a daemon holds the command's output, so only the status file shows the end.
    let poll_status = async {
        loop {
            is_closed = timeout(RENEWAL, &mut closed).await.is_ok();
            match rig.renew(lock_secs).await {
                Ok(line) if line.starts_with(|c: char| c.is_ascii_digit()) => return Watched::Ended(line),
                Ok(_) if is_closed => return Watched::Failed(RigError::Unreachable("the connection broke".to_owned())),
                Ok(_) => {}
                Err(error) => return Watched::Failed(error),
            }
        }
    };
    let ended_or_stopped = async {
        tokio::select! {
            watched = poll_status => watched,
            ending = limit.reached() => Watched::Stopped(ending),
        }
    };
    let watched = pipes.copy_until(sink, ended_or_stopped).await;

    drop(stdin);
    if !is_closed {
        let grace = match watched {
            Watched::Stopped(_) => GRACE,
            Watched::Ended(_) | Watched::Failed(_) => Duration::ZERO,
        };
        let _ = pipes.copy_until(sink, timeout(grace, closed)).await;
    }
    pipes.drain(sink, DRAIN).await;
    watched
}

/// What `rig.sh` writes when a command ends: `CODE FREE TOTAL`, or only `CODE` if `df` failed.
pub struct Status {
    pub code: u64,
    disk: Option<Disk>,
}

struct Disk {
    free_kib: u64,
    total_kib: u64,
}

impl Status {
    pub fn parse(line: &str) -> Option<Self> {
        let numbers: Vec<u64> = line.split_whitespace().map_while(|word| word.parse().ok()).collect();
        let (&code, rest) = numbers.split_first()?;
        let disk = match *rest {
            [free_kib, total_kib] => Some(Disk { free_kib, total_kib }),
            _ => None,
        };
        Some(Self { code, disk })
    }

    /// `complained` is whether the command's output mentioned a full disk.
    pub fn is_disk_full(&self, complained: bool) -> bool {
        let is_full = |disk: &Disk| files::is_full(disk.free_kib << 10, disk.total_kib << 10, complained);
        self.disk.as_ref().is_some_and(is_full)
    }
}
