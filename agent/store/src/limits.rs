//! Limits, in bytes unless they count something. `docs/fleet.md` lists them.

use std::io;

pub const SPEC: u64 = 4 << 20;
pub const PATCH: u64 = 64 << 20;
/// All carried files together. No blob may be larger.
pub const CARRIED: u64 = 4 << 30;
/// A file that is carried although the user did not name it.
pub const CARRIED_UNASKED: u64 = 1 << 20;
/// With `--in-place`: the user's untracked files that are not ignored. They are copied, to keep them safe.
pub const UNTRACKED: u64 = 2 << 30;
pub const ARTIFACT: u64 = 64 << 30;
pub const PACK: u64 = 64 << 30;
/// Of each command's output, this much of the start and as much of the end is kept.
pub const LOG_HALF: u64 = 8 << 20;
/// What one test leaves in `BISECT_OUT`.
pub const KEPT: u64 = 256 << 20;
pub const KEPT_FILES: usize = 2000;
/// Everything that one step stores: what is kept, and the logs of up to eight commands.
pub const STEP_FILES: u64 = KEPT + 17 * LOG_HALF;
/// The reports of one run of a suite, and what is sent of them once they are compressed.
pub const REPORT: u64 = 256 << 20;
pub const PACKED_REPORT: u64 = 16 << 20;
pub const REPORT_TESTS: usize = 1_000_000;
/// How deep a report's elements or subtests may nest.
pub const REPORT_DEPTH: usize = 64;
/// The names of the tests that fail in one run. Every status holds them.
pub const FAILING_NAMES: u64 = 8 << 20;

/// The error for data that goes past `limit`.
pub(crate) fn exceeded(limit: u64) -> io::Error {
    let message = format!("it is larger than the limit of {}", polysect_text::bytes(limit));
    io::Error::new(io::ErrorKind::FileTooLarge, message)
}
