//! The exit statuses. Scripts rely on their numbers.

use polysect_client::error::is_usage;
use polysect_repo::user::UserRepoError;

#[derive(Clone, Copy)]
pub enum Exit {
    Success = 0,
    Failed = 1,
    BadInput = 2,
    Ambiguous = 3,
    Halted = 4,
    Interrupted = 130,
}

impl Exit {
    pub fn of_error(error: &anyhow::Error) -> Self {
        let is_wrong_for_the_repo = matches!(error.downcast_ref(), Some(UserRepoError::Invalid(_)));
        if is_usage(error) || is_wrong_for_the_repo {
            Self::BadInput
        } else {
            Self::Failed
        }
    }
}
