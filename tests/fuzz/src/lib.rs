//! The fuzz targets. Each gives its input to a parser, and panics if the result breaks a promise.
//!
//! They run in a small repository, which `tests/bench/fuzz.py` makes. That file also has the inputs to start from.

mod cli;
mod targets;

// The CLI's files look for these at the root of their crate.
use cli::{options, terminal, user_file, values};

pub use targets::target;
