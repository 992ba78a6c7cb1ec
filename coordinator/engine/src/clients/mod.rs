//! What people do to a bisect: answer, resume and cancel.

mod answers;
pub mod calls;
mod resume;
