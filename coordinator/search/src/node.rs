//! How the search names a commit.

/// A commit's number. Commits in the range come first, parents before children; the newer end is the last
/// of them. Commits outside the range follow.
pub type Node = u32;
