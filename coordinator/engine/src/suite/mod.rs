//! A suite's tests: their results, which of them are searched, and the groups that they form.

pub mod book;
pub mod gate;
pub mod groups;
pub mod order;
pub mod repeats;
pub mod tally;
pub mod verdicts;
