//! The part of a test's output that advice reads.

use std::path::Path;

const OUTPUT_BYTES: usize = 64 << 10;

/// The end of the test's log in a step's folder. Empty if there is no log.
pub fn output(step: &Path) -> String {
    let log = std::fs::read(step.join("test.log")).unwrap_or_default();
    let start = log.len().saturating_sub(OUTPUT_BYTES);
    String::from_utf8_lossy(&log[start..]).into_owned()
}
