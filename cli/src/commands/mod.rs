//! One file for each command, or family of commands.

pub mod agent;
pub mod answer;
pub mod backup;
pub mod cancel;
pub mod check;
pub mod coordinator;
pub mod dataset;
pub mod eval;
pub mod gc;
pub mod label;
pub mod list;
pub mod log;
pub mod manual;
pub mod output;
pub mod report;
pub mod resume;
pub mod run;
pub mod status;
pub mod suspects;
pub mod tokens;
pub mod ui;
pub mod workers;
