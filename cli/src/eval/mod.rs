//! Measuring models on histories whose culprits are known.

pub mod cases;
pub mod histories;
pub mod report;
mod wilcoxon;
