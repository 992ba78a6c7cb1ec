//! What the terminal, the reports and the dashboard share: calls to a coordinator, and the words for its answers.

pub mod answers;
pub mod below;
pub mod broken;
pub mod causes;
pub mod error;
pub mod facts;
pub mod invocation;
pub mod kept;
pub mod labels;
pub mod model_key;
pub mod summary;
