//! TAP, and the kernel's KTAP. Subtests are indented, or in kselftest's output prefixed with `#`.
//!
//! The crates that parse TAP read neither KTAP nor a report with other output between its lines.

use std::io::BufRead;
use std::sync::LazyLock;

use regex::Regex;

use super::Error;
use super::list::{Status, TestList};
use crate::limits;

fn pattern(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

/// What the kernel's log puts before a line.
static LINE_START: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:<\d+>)?\[ *\d+\.\d+\](?:\[ *[TC]\d+\])? "));
static RESULT: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(not )?ok(?:\s+(\d+))?(?:\s+(?:-\s+)?(.*))?$"));
static DIRECTIVE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:^|\s)#\s*(\S*)"));
static PLAN: LazyLock<Regex> = LazyLock::new(|| pattern(r"^1\.\.(\d+)(?:\s|$)"));

/// The results at one depth. Subtests come before the line that names their parent.
#[derive(Default)]
struct Level {
    indent: usize,
    /// The names that comments gave it beforehand, outermost first. They stand in if its parent's line never comes.
    headings: Vec<String>,
    tests: Vec<(String, Status)>,
    results: usize,
    planned: Option<usize>,
}

#[derive(Default)]
struct Parser {
    levels: Vec<Level>,
    /// The headings since the last result.
    headings: Vec<String>,
    /// The indent of the YAML block that is being read.
    yaml: Option<usize>,
    follows_result: bool,
    cut: bool,
}

pub fn read(mut report: impl BufRead, stem: &str, tests: &mut TestList) -> Result<(), Error> {
    let mut parser = Parser {
        levels: vec![Level::default()],
        ..Parser::default()
    };
    let mut line = String::new();
    while report.read_line(&mut line)? > 0 {
        parser.read_line(LINE_START.replace(&line, "").trim_end(), line.ends_with('\n'), stem);
        if parser.levels.len() > limits::REPORT_DEPTH {
            return Err(Error::too_deep());
        }
        line.clear();
    }
    let top = parser.finish();
    if top.tests.is_empty() && top.planned.is_none() {
        return Err(Error::OtherFormat("TAP, with lines like `ok 1 - name`"));
    }
    tests.cut |= parser.cut || top.planned.is_none_or(|planned| top.results < planned);
    top.tests
        .into_iter()
        .try_for_each(|(name, status)| tests.add(&name, status))
}

impl Parser {
    fn read_line(&mut self, line: &str, is_whole: bool, stem: &str) {
        if line.is_empty() || self.read_yaml(line) {
            return;
        }
        let text = line.trim_start_matches([' ', '\t', '#']);
        let indent = line.len() - text.len();
        let is_comment = line[..indent].contains('#');
        if let Some(result) = RESULT
            .captures(text)
            .filter(|result| !is_comment || result.get(2).is_some())
        {
            // Half a line may have lost its name's end, or its SKIP.
            let top = &self.levels[0];
            if is_whole || (indent == 0 && top.planned == Some(top.results + 1)) {
                let description = result.get(3).map_or("", |text| text.as_str());
                self.add_result(indent, result.get(1).is_none(), description, stem);
            }
        } else if let Some(planned) = PLAN.captures(text).and_then(|plan| plan[1].parse::<usize>().ok()) {
            self.close_levels_below(indent);
            // The kernel prints a document for each module.
            let level = self.level_at(indent);
            level.planned = Some(planned.saturating_add(level.planned.unwrap_or(0)));
        } else if is_comment {
            let heading = text.strip_prefix("Subtest: ");
            let heading = heading.or(Some(text).filter(|text| text.starts_with("selftests: ")));
            self.headings.extend(heading.map(str::to_owned));
        } else if text.starts_with("Bail out!") {
            self.cut = true;
        }
    }

    /// Returns whether the line belongs to the YAML block of a result.
    fn read_yaml(&mut self, line: &str) -> bool {
        let text = line.trim_start();
        let indent = line.len() - text.len();
        if std::mem::take(&mut self.follows_result) && text == "---" {
            self.yaml = Some(indent);
        }
        let is_inside = self.yaml.is_some_and(|block| indent >= block);
        if !is_inside || text == "..." {
            self.yaml = None;
        }
        let latest = self.levels.last_mut().and_then(|level| level.tests.last_mut());
        if let Some((_, status @ Status::Failed(_))) = latest
            && let Some(("message" | "error", message)) = text.split_once(": ")
            && self.yaml == Some(indent)
        {
            *status = Status::failed(message.trim_matches(['"', '\'', '|', '>', '-']));
        }
        is_inside
    }

    fn add_result(&mut self, indent: usize, is_ok: bool, description: &str, stem: &str) {
        let (name, mut status) = name_and_status(is_ok, description);
        self.headings.pop_if(|heading| *heading == name);
        let mut subtests = self.take_subtests(indent);
        if let Some(subtests) = &mut subtests {
            subtests.headings.pop();
            self.headings.splice(0..0, subtests.headings.drain(..));
        }
        let level = self.level_at(indent);
        level.results += 1;
        let name = match &*name {
            "" => format!("{stem} {}", level.results),
            _ => name,
        };
        for (subtest, own) in subtests.into_iter().flat_map(|subtests| subtests.tests) {
            // The subtest is searched. Its parent would only repeat the earliest of several culprits.
            if matches!(own, Status::Failed(_)) {
                status = Status::NotRun;
            }
            level.tests.push((format!("{name}.{subtest}"), own));
        }
        level.tests.push((name, status));
        self.headings.clear();
        self.follows_result = true;
    }

    fn level_at(&mut self, indent: usize) -> &mut Level {
        if self.levels.last().is_some_and(|level| level.indent < indent) {
            self.levels.push(Level {
                indent,
                headings: std::mem::take(&mut self.headings),
                ..Level::default()
            });
        }
        self.levels.last_mut().expect("the top level stays")
    }

    /// The level right below `indent`, with all that is below that.
    fn take_subtests(&mut self, indent: usize) -> Option<Level> {
        let next = self.levels.iter().find(|level| level.indent > indent)?.indent;
        self.close_levels_below(next);
        let level = self.levels.pop()?;
        self.cut |= level.planned.is_some_and(|planned| level.results < planned);
        Some(level)
    }

    /// For levels whose parents' lines never came.
    fn close_levels_below(&mut self, indent: usize) {
        while let Some(level) = self.levels.pop_if(|level| level.indent > indent) {
            self.cut |= !level.tests.is_empty();
            if !level.headings.is_empty() {
                let parent = level.headings.join(".");
                let above = self.levels.last_mut().expect("the top level stays");
                let named = |(name, status)| (format!("{parent}.{name}"), status);
                above.tests.extend(level.tests.into_iter().map(named));
            }
        }
    }

    fn finish(&mut self) -> Level {
        self.close_levels_below(0);
        self.levels.pop().expect("the top level stays")
    }
}

fn name_and_status(is_ok: bool, description: &str) -> (String, Status) {
    let mut directives = DIRECTIVE.captures_iter(description).peekable();
    let name_end = directives
        .peek()
        .map_or(description.len(), |first| first.get_match().start());
    let is_not_run = directives.any(|directive| {
        let word = directive[1].to_ascii_uppercase();
        word.starts_with("SKIP") || word.starts_with("XFAIL") || (word.starts_with("TODO") && !is_ok)
    });
    let status = match (is_not_run, is_ok) {
        (true, _) => Status::NotRun,
        (false, true) => Status::Passed,
        (false, false) => Status::failed(""),
    };
    (description[..name_end].trim().replace("\\#", "#"), status)
}

#[cfg(test)]
mod tests {
    use super::super::{Format, listed};

    fn read(lines: &[&str]) -> Vec<String> {
        listed(Format::Tap, &(lines.join("\r\n") + "\r\n"))
    }

    #[test]
    fn directives_and_yaml_blocks_are_read() {
        let found = read(&[
            "\u{feff}1..6",
            "ok 1 - a \\#1 # time=3ms",
            "not ok 2 - b",
            "  ---",
            "  message: 'too large'",
            "  output: |",
            "    ok 9 - quoted",
            "  ...",
            "# ok then",
            "ok 3 c # SKIP no device",
            "not ok 4 d # todo later",
            "ok 5 e # XFAIL",
            "not ok",
        ]);
        let expected = [
            "a #1: passed",
            "b: failed too large",
            "c: not run",
            "d: not run",
            "e: not run",
            "file 6: failed",
        ];
        assert_eq!(found, expected);
    }

    const KUNIT: [&str; 11] = [
        "[    1.000000] KTAP version 1",
        "[    1.000001] 1..1",
        "[    1.000002]     KTAP version 1",
        "[    1.000003]     # Subtest: suite",
        "[    1.000004]     1..2",
        "[    1.000005]     ok 1 plain",
        "[    1.000006]         # Subtest: params",
        "[    1.000007]         not ok 1 one",
        "[    1.000008]         ok 2 two",
        "[    1.000009]     not ok 2 params",
        "[    1.000010] not ok 1 suite",
    ];

    #[test]
    fn subtests_are_named_by_their_parents_also_if_the_report_breaks_off() {
        let leaves = [
            "suite.params.one: failed",
            "suite.params.two: passed",
            "suite.plain: passed",
        ];
        assert_eq!(
            read(&KUNIT),
            [&["suite: not run", "suite.params: not run"], &leaves[..]].concat()
        );
        assert_eq!(read(&KUNIT[..9]), [&leaves[..], &["cut"]].concat());
    }

    #[test]
    fn kselftest_nests_with_comments() {
        let found = read(&[
            "1..2",
            "# selftests: net: tls",
            "# 1..1",
            "# ok 1 handshake",
            "# # Totals: pass:1 fail:0",
            "ok 1 selftests: net: tls",
            "not ok 2 selftests: net: slow # TIMEOUT 45 seconds",
        ]);
        let expected = [
            "selftests: net: slow: failed",
            "selftests: net: tls: passed",
            "selftests: net: tls.handshake: passed",
        ];
        assert_eq!(found, expected);
    }

    #[test]
    fn a_last_line_without_its_end_counts_only_if_it_completes_the_plan() {
        assert_eq!(listed(Format::Tap, "1..3\nok 1 a\nok 2 b"), ["a: passed", "cut"]);
        assert_eq!(listed(Format::Tap, "1..2\nok 1 a\nok 2 b"), ["a: passed", "b: passed"]);
        assert_eq!(listed(Format::Tap, "ok 1 a\n1..1"), ["a: passed"]);
        assert_eq!(listed(Format::Tap, "ok 1 a\n"), ["a: passed", "cut"]);
    }
}
