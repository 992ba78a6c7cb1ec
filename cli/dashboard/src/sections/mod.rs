//! The sections of a bisect's page. With `live` they have links and buttons; without, they suit a report.

pub mod below;
pub mod causes;
pub mod evidence;
pub mod gallery;
pub mod outcome;
