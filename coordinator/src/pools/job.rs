//! What is known of one launch, and the pauses after failures.

use std::time::Duration;

use polysect_proto::Launch;
use tokio::time::Instant;

use polysect_text::duration;

const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// Failures in a row, each of which doubles the pause.
#[derive(Default)]
pub struct Backoff {
    failures: u32,
    until: Option<Instant>,
    pub why: String,
}

impl Backoff {
    pub fn fail(&mut self, why: String) {
        // Launches that were made together fail together, and count once.
        self.failures += u32::from(self.is_over());
        let pause = Duration::from_secs(1 << self.failures.min(10)).min(LONGEST_PAUSE);
        self.until = Some(Instant::now() + pause);
        self.why = format!(
            "{why} (try {}, pausing {})",
            self.failures,
            duration(pause.as_millis() as u64)
        );
    }

    pub fn is_over(&self) -> bool {
        self.until.is_none_or(|until| until <= Instant::now())
    }
}

pub struct Job {
    pub launch: Launch,
    /// One of its commands is running.
    pub occupied: bool,
    /// It is to be cancelled.
    pub leaving: Option<Backoff>,
    /// When it was last connected, last of use, and last asked about.
    pub seen: Instant,
    pub used: Instant,
    pub checked: Instant,
}

impl Job {
    pub fn of(launch: Launch) -> Self {
        let now = Instant::now();
        Self {
            launch,
            occupied: false,
            leaving: None,
            seen: now,
            used: now,
            checked: now,
        }
    }

    pub fn is_starting(&self) -> bool {
        !self.launch.joined && self.leaving.is_none()
    }
}
