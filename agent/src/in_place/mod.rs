//! Building in the user's own checkout, or in copies of it. Nothing of the user's may be lost.

mod borrowed;
mod give_back;
pub(crate) mod mount;
mod record;
mod refusals;
pub(crate) mod saved;
mod user_repository;

pub(crate) use borrowed::Borrowed;
pub use give_back::{Kept, Occasion, give_back};
pub use mount::check_namespaces;
pub use refusals::{check, untracked_files};
pub use user_repository::UserRepository;
