//! What the user sees. Results go to stdout, and all else to stderr.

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

pub mod progress;
pub mod result;
pub mod summary;

use console::{Style, StyledObject};
use polysect_proto::Verdict;

/// Other people's text, made harmless for a terminal.
pub fn text(text: &str) -> String {
    let is_harmful = |c: char| {
        c.is_control() && c != '\n' && c != '\t' || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    console::strip_ansi_codes(text)
        .replace("\r\n", "\n")
        .replace('\r', "\n")
        .replace(is_harmful, "\u{fffd}")
}

/// The same, on one line.
pub fn line(line: &str) -> String {
    text(line).replace(['\n', '\t'], " ")
}

pub fn verdict(verdict: Verdict) -> StyledObject<String> {
    let style = match verdict {
        Verdict::Good => Style::new().green(),
        Verdict::Bad => Style::new().red(),
        _ => Style::new().yellow(),
    };
    style.apply_to(format!(
        "{:4}",
        if verdict == Verdict::Unspecified {
            "-".to_owned()
        } else {
            verdict.word()
        }
    ))
}

/// Rows in aligned columns.
pub fn table(rows: &[Vec<String>]) {
    let width = |column: usize| {
        rows.iter()
            .map(|row| console::measure_text_width(&line(&row[column])))
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    for row in rows {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| console::pad_str(&line(cell), *width, console::Alignment::Left, None).into_owned());
        out!("{}", cells.collect::<Vec<_>>().join("  ").trim_end());
    }
}

#[test]
fn escapes_do_not_reach_the_terminal() {
    assert_eq!(line("a\x1b[2Jb\x07\nc\u{202e}\u{9b}"), "ab\u{fffd} c\u{fffd}\u{fffd}");
    assert!(!text("\x1b]0;title\x07\x1bc").contains(['\x1b', '\x07']));
}
