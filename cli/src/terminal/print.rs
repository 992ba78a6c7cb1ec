//! The macros that print a line, and the pieces that many lines share.

use console::{Style, StyledObject};
use polysect_client::error;
use polysect_proto::{Verdict, short};
use polysect_text::safe;

/// Like `println!`, but a closed pipe is no reason to panic.
macro_rules! out {
    ($($text:tt)*) => {{
        use std::io::Write as _;
        let _ = writeln!(std::io::stdout(), $($text)*);
    }};
}

/// The same on stderr.
macro_rules! say {
    ($($text:tt)*) => {{
        use std::io::Write as _;
        let _ = writeln!(std::io::stderr(), $($text)*);
    }};
}

/// Adds a line to a string.
macro_rules! put {
    ($page:expr, $($text:tt)*) => {{
        use std::fmt::Write as _;
        writeln!($page, $($text)*).expect("a string takes any text")
    }};
}

/// The most items that a result shows of one list.
pub const MOST_LISTED: usize = 15;

/// In its colour, and four columns wide.
pub fn verdict(verdict: Verdict) -> StyledObject<String> {
    let style = match verdict {
        Verdict::Good => Style::new().green(),
        Verdict::Bad => Style::new().red(),
        _ => Style::new().yellow(),
    };
    let word = match verdict {
        Verdict::Unspecified => "-".to_owned(),
        other => other.word(),
    };
    style.apply_to(format!("{word:4}"))
}

/// A short hash and the subject.
pub fn commit(hash: &str, subject: &str) -> String {
    format!("{} {}", short(hash), safe::line(subject))
}

/// For a failure that the command carries on after.
pub fn warn(what: &str, error: &anyhow::Error) {
    say!("warning: {what}: {}", safe::line(&error::message(error)));
}

pub fn json_list(objects: impl Iterator<Item = serde_json::Value>) {
    out!("{:#}", objects.collect::<serde_json::Value>());
}
