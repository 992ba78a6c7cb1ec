//! One file for each command, or family of commands.

pub mod agent;
pub mod answer;
pub mod check;
pub mod coordinator;
pub mod gc;
pub mod log;
pub mod output;
pub mod report;
pub mod resume;
pub mod run;
pub mod status;
pub mod suspects;
pub mod tokens;
pub mod ui;
pub mod workers;
