//! Running commands, reading their output, and ending everything that they started.

mod limit;
mod pipes;
mod shell;
mod strays;

pub use limit::{Ending, Limit};
pub use pipes::{Pipes, Sink, Stream};
pub use shell::ShellCommand;
pub use strays::kill_strays;
