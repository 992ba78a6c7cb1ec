//! Finds the files and lines that a program's output names, in stack traces and elsewhere.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// The rest of a longer line is data, not a frame.
const LINE_BYTES: usize = 4096;

static COLOUR: LazyLock<Regex> = LazyLock::new(|| pattern(r"\x1b\[[0-9;]*[A-Za-z]"));
static JAVA: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"([^\s/(]+)\.[^.(/]+\(([^\s():/]+\.(?:java|kt|kts|scala|groovy|clj)):([0-9]+)\)"));
static PYTHON: LazyLock<Regex> = LazyLock::new(|| pattern(r#"File "([^"]+)", line ([0-9]+)( in )?"#));
/// pytest's frames, and Ruby's on a terminal.
static OUTERMOST_FIRST: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\S+\.py:[0-9]+:( in \S+| [A-Za-z_.]+)?\s*$|^\s+[0-9]+: from "));
/// A line that starts another trace.
static HEADING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"Traceback \(most|^_+ .*[^_ ].* _+$|^={3,} |During handling of the above|The above exception was")
});
/// Any other path with a line number.
static PLACE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"([^\s:;,'"`()\[\]<>{}=|*‘“]+)(?::|[:,]? line |:line |\()([0-9]+)"#));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Mention {
    pub path: String,
    pub line: u32,
    /// The path was made from a Java package's name, so it starts at some source folder.
    pub is_from_package: bool,
}

impl Mention {
    /// Takes the captures of [`PYTHON`] or [`PLACE`].
    fn plain(place: &Captures) -> Option<Self> {
        Some(Self {
            path: place[1].replace('\\', "/"),
            line: line_number(&place[2])?,
            is_from_package: false,
        })
    }

    /// Takes the captures of [`JAVA`].
    fn in_package(frame: &Captures) -> Option<Self> {
        let path = match frame[1].rsplit_once('.') {
            Some((package, _class)) => format!("{}/{}", package.replace('.', "/"), &frame[2]),
            None => frame[2].to_owned(),
        };
        Some(Self {
            path,
            line: line_number(&frame[3])?,
            is_from_package: true,
        })
    }

    pub fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}

fn line_number(digits: &str) -> Option<u32> {
    digits.parse().ok().filter(|&line| line > 0)
}

/// Each mention once. Traces come in the order in which they were printed, each with its innermost frame first.
pub fn find(output: &str) -> Vec<Mention> {
    let mut reader = Reader::default();
    for line in output.lines() {
        let mut end = line.len().min(LINE_BYTES);
        while !line.is_char_boundary(end) {
            end -= 1;
        }
        reader.read(&COLOUR.replace_all(&line[..end], ""));
    }
    reader.found.sort_by_key(|(order, _)| *order);
    let mut seen = HashSet::new();
    let mentions = reader.found.into_iter().map(|(_, mention)| mention);
    mentions.filter(|mention| seen.insert(mention.clone())).collect()
}

/// Where a mention stands in the result.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Order {
    trace: usize,
    /// Falls with each `Caused by:`, so that the deepest cause comes first.
    cause: isize,
    /// Falls in a trace that was printed with its outermost frame first.
    position: isize,
}

/// The mentions in one line.
struct Line {
    mentions: Vec<Mention>,
    /// Its kind of trace is printed with the outermost frame first.
    is_reversed: bool,
}

#[derive(Default)]
struct Reader {
    found: Vec<(Order, Mention)>,
    trace: usize,
    cause: isize,
    in_reversed_trace: bool,
    in_java_trace: bool,
    /// There was a `Caused by:`, and none of its frames yet.
    awaits_cause: bool,
    after_ruby_frame: bool,
}

impl Reader {
    fn read(&mut self, text: &str) {
        let java_frame = JAVA.captures(text);
        self.follow_headings(text, java_frame.is_some());
        let line = match java_frame {
            Some(frame) => Line {
                mentions: Vec::from_iter(Mention::in_package(&frame)),
                is_reversed: false,
            },
            None => self.parse(text),
        };
        self.follow_direction(text, &line);

        for mention in line.mentions {
            let count = self.found.len() as isize;
            let order = Order {
                trace: self.trace,
                cause: self.cause,
                position: if line.is_reversed { -count - 1 } else { count },
            };
            self.found.push((order, mention));
        }
    }

    /// Parses a line that is not a Java frame.
    fn parse(&mut self, text: &str) -> Line {
        if let Some(frame) = PYTHON.captures(text) {
            // Only faulthandler starts with the innermost frame, and only it has no comma after the line number.
            let is_faulthandler = frame.get(3).is_some();
            return Line {
                mentions: Vec::from_iter(Mention::plain(&frame)),
                is_reversed: !is_faulthandler,
            };
        }
        let is_outermost_first = OUTERMOST_FIRST.is_match(text);
        // Ruby ends such a trace with the innermost frame, in another format.
        let is_reversed = is_outermost_first || self.after_ruby_frame;
        self.after_ruby_frame = is_outermost_first && text.contains(": from ");
        let places = PLACE.captures_iter(text);
        Line {
            mentions: places.filter_map(|place| Mention::plain(&place)).collect(),
            is_reversed,
        }
    }

    /// A heading or a run of Java frames starts a new trace, unless those frames are a cause of the last trace.
    fn follow_headings(&mut self, text: &str, is_java_frame: bool) {
        self.awaits_cause |= text.contains("Caused by: ");
        let is_first_java_frame = is_java_frame && !self.in_java_trace;
        if is_first_java_frame && self.awaits_cause {
            self.cause -= 1;
        } else if is_first_java_frame || HEADING.is_match(text) {
            self.trace += 1;
        }
        self.in_java_trace = is_java_frame;
        self.awaits_cause &= !is_java_frame;
    }

    /// A frame that runs in the other direction starts a new trace too.
    fn follow_direction(&mut self, text: &str, line: &Line) {
        // Source lines and messages between a traceback's frames may name files, but do not end it.
        let is_aside = !line.is_reversed && text.starts_with([' ', '>', 'E']);
        let is_frame = self.in_java_trace || (!line.mentions.is_empty() && !is_aside);
        if is_frame && line.is_reversed != self.in_reversed_trace {
            self.in_reversed_trace = line.is_reversed;
            self.trace += 1;
        }
    }
}
