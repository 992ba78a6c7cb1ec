//! Keeps programs that depend on `polysect-common` building. New code uses the two crates below.

pub use polysect_store::{archive, blobs, blocking, chunks, files, git, limits, mirror, picture, scan};
pub use polysect_text::{bytes, count, key};
