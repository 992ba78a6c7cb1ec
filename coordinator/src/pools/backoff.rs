//! The pauses after failures in a row. Each failure doubles the pause.

use std::time::Duration;

use polysect_text::duration;
use tokio::time::Instant;

const LONGEST_PAUSE: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Backoff {
    failures: u32,
    until: Option<Instant>,
    /// Empty before the first failure.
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
