//! The files and lines that a program's output names.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// What follows is data, not a frame.
const LONGEST_LINE: usize = 4096;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Mention {
    pub path: String,
    pub line: u32,
    /// The path was made from a Java package, so it starts at some source folder.
    pub package: bool,
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

static COLOUR: LazyLock<Regex> = LazyLock::new(|| pattern(r"\x1b\[[0-9;]*[A-Za-z]"));
static JAVA: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"([^\s/(]+)\.[^.(/]+\(([^\s():/]+\.(?:java|kt|kts|scala|groovy|clj)):([0-9]+)\)"));
static PYTHON: LazyLock<Regex> = LazyLock::new(|| pattern(r#"File "([^"]+)", line ([0-9]+)( in )?"#));
/// pytest's frames, and Ruby's on a terminal.
static OUTERMOST_FIRST: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\S+\.py:[0-9]+:( in \S+| [A-Za-z_.]+)?\s*$|^\s+[0-9]+: from "));
static HEADING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"Traceback \(most|^_+ .*[^_ ].* _+$|^={3,} |During handling of the above|The above exception was")
});
static PLACE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"([^\s:;,'"`()\[\]<>{}=|*‘“]+)(?::|[:,]? line |:line |\()([0-9]+)"#));

/// Innermost frame first within each trace, and the traces as they were printed.
pub fn find(output: &str) -> Vec<Mention> {
    let mut found = Vec::new();
    // Frames sort by trace, then by how deep a cause they belong to.
    let (mut trace, mut cause) = (0_i64, 0_i64);
    let (mut reversed, mut in_java, mut caused, mut after_ruby) = (false, false, false, false);
    for line in output.lines() {
        let end = (0..=line.len().min(LONGEST_LINE))
            .rfind(|&end| line.is_char_boundary(end))
            .unwrap_or(0);
        let line = COLOUR.replace_all(&line[..end], "");
        let java = JAVA.captures(&line);
        caused |= line.contains("Caused by: ");
        if java.is_some() && !in_java && caused {
            cause -= 1;
        } else if (java.is_some() && !in_java) || HEADING.is_match(&line) {
            trace += 1;
        }
        in_java = java.is_some();
        caused &= !in_java;
        let (mentions, backwards): (Vec<_>, _) = if let Some(frame) = java {
            (in_package(&frame).into_iter().collect(), false)
        } else if let Some(frame) = PYTHON.captures(&line) {
            // Only faulthandler, which starts with the innermost, has no comma after the line.
            (plain(&frame).into_iter().collect(), frame.get(3).is_none())
        } else {
            let outermost_first = OUTERMOST_FIRST.is_match(&line);
            // Ruby ends such a trace with the innermost frame, in another form.
            let backwards = outermost_first || after_ruby;
            after_ruby = outermost_first && line.contains(": from ");
            (
                PLACE.captures_iter(&line).filter_map(|place| plain(&place)).collect(),
                backwards,
            )
        };
        // Source lines and messages between a traceback's frames do not end it.
        if backwards && !reversed && !mentions.is_empty() {
            (trace, reversed) = (trace + 1, true);
        } else if in_java || !(backwards || mentions.is_empty() || line.starts_with([' ', '>', 'E'])) {
            (trace, reversed) = (trace + i64::from(reversed), false);
        }
        for mention in mentions {
            let position = found.len() as i64;
            found.push((
                (trace, cause, if backwards { -position - 1 } else { position }),
                mention,
            ));
        }
    }
    found.sort_by_key(|(order, _)| *order);
    let mut seen = HashSet::new();
    found
        .into_iter()
        .map(|(_, mention)| mention)
        .filter(|mention| seen.insert(mention.clone()))
        .collect()
}

fn number(digits: &str) -> Option<u32> {
    digits.parse().ok().filter(|&line| line > 0)
}

fn plain(place: &Captures) -> Option<Mention> {
    Some(Mention {
        path: place[1].replace('\\', "/"),
        line: number(&place[2])?,
        package: false,
    })
}

fn in_package(frame: &Captures) -> Option<Mention> {
    let path = match frame[1].rsplit_once('.') {
        Some((package, _class)) => format!("{}/{}", package.replace('.', "/"), &frame[2]),
        None => frame[2].to_owned(),
    };
    Some(Mention {
        path,
        line: number(&frame[3])?,
        package: true,
    })
}
