//! Keeps programs that depend on `polysect-blame` building. New code uses `polysect_repo::blame`.

pub use polysect_repo::blame::{Blame, Error, Frame, Vote, WINDOW, winners};
