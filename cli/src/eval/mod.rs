//! Measures models on histories whose culprits are known.

pub mod cases;
pub mod measure;
pub mod ready;
pub mod report;
pub mod tables;
mod wilcoxon;
