//! Whole pages.

pub mod bisect;
pub mod frame;
pub mod index;
pub mod labels;
pub mod notices;
pub mod report;
