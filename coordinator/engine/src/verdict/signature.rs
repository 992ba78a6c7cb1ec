//! Failure signatures: how a test ends, and the lines that its failing runs print and its passing runs do not.

use std::collections::{BTreeSet, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use polysect_text::safe;

use crate::outcome::{End, Outcome};

/// If some lines have one of these words, the others are taken for chatter.
const FAILURE_WORDS: [&str; 9] = [
    "error",
    "fail",
    "assert",
    "panic",
    "exception",
    "abort",
    "fatal",
    "fault",
    "expected",
];
/// These change with the time, as numbers do.
const WORDS_OF_TIME: [&str; 28] = [
    "ns", "us", "µs", "ms", "s", "second", "seconds", "AM", "PM", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun",
    "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec",
];

/// The lines that passing runs have printed.
#[derive(Default)]
pub struct PassingLines(HashSet<u64>);

impl PassingLines {
    pub fn of<'a>(passes: impl Iterator<Item = &'a Outcome>) -> Self {
        let tails: HashSet<&str> = passes.map(|outcome| outcome.tail.as_str()).collect();
        let keys = |tail| safe::text(tail).lines().filter_map(key).collect::<Vec<_>>();
        Self(tails.into_iter().flat_map(keys).collect())
    }

    /// The lines that set this failure apart, as they were printed, each with its key.
    pub fn telling_lines(&self, failure: &Outcome) -> Vec<(u64, String)> {
        let tail = safe::text(&failure.tail);
        let keyed = tail
            .lines()
            .filter_map(|line| Some((key(line)?, line.trim().to_owned())));
        let mut lines: Vec<(u64, String)> = keyed.filter(|(key, _)| !self.0.contains(key)).collect();
        if lines.iter().any(|(_, line)| tells_of_failure(line)) {
            lines.retain(|(_, line)| tells_of_failure(line));
        }
        lines
    }
}

/// How one commit fails, over all its failing runs.
#[derive(Debug)]
pub struct Signature {
    /// None stands for a timeout, or any other end without a status.
    statuses: BTreeSet<Option<u32>>,
    in_every_run: BTreeSet<u64>,
    in_any_run: BTreeSet<u64>,
}

impl Signature {
    /// None if there are no failures.
    pub fn of<'a>(failures: impl Iterator<Item = &'a Outcome>, passing: &PassingLines) -> Option<Self> {
        let of_run = |outcome: &Outcome| {
            let lines: BTreeSet<u64> = passing.telling_lines(outcome).into_iter().map(|(key, _)| key).collect();
            let status = match outcome.end {
                End::Exit(status) => Some(status),
                _ => None,
            };
            Self {
                statuses: [status].into(),
                in_every_run: lines.clone(),
                in_any_run: lines,
            }
        };
        failures.map(of_run).reduce(|a, b| Self {
            statuses: &a.statuses | &b.statuses,
            in_every_run: &a.in_every_run & &b.in_every_run,
            in_any_run: &a.in_any_run | &b.in_any_run,
        })
    }

    /// For one test of a suite, from the numbers of its messages. None if there are none.
    pub fn of_messages(messages: impl Iterator<Item = u8>) -> Option<Self> {
        let in_any_run: BTreeSet<u64> = messages.map(u64::from).collect();
        let is_steady = in_any_run.len() == 1;
        (!in_any_run.is_empty()).then(|| Self {
            statuses: [None].into(),
            in_every_run: if is_steady { in_any_run.clone() } else { BTreeSet::new() },
            in_any_run,
        })
    }

    /// Whether this failure can be seen in `other`, which may have further failures too.
    pub fn is_part_of(&self, other: &Self) -> bool {
        let is_silent_alone = self.in_any_run.is_empty() && !other.in_every_run.is_empty();
        !self.statuses.is_disjoint(&other.statuses)
            && self.in_every_run.is_subset(&other.in_any_run)
            && !is_silent_alone
    }
}

/// The words of a line that stay the same from run to run: no numbers, hashes, addresses, paths or dates.
fn stable_words(line: &str) -> impl Iterator<Item = &str> {
    let without_paths = line.split_whitespace().filter(|token| !token.contains(['/', '\\']));
    let words = without_paths.flat_map(|token| token.split(|c: char| !c.is_alphanumeric() && c != '_'));
    words.filter(|word| {
        !word.is_empty() && !word.contains(|c: char| c.is_ascii_digit()) && !WORDS_OF_TIME.contains(word)
    })
}

/// None for a line with no stable words.
pub fn key(line: &str) -> Option<u64> {
    let mut hasher = DefaultHasher::new();
    let words = stable_words(line).inspect(|word| word.hash(&mut hasher)).count();
    (words > 0).then(|| hasher.finish())
}

fn tells_of_failure(line: &str) -> bool {
    let is_failure_word = |word: &str| {
        let word = word.to_lowercase();
        FAILURE_WORDS.iter().any(|part| word.contains(part))
    };
    stable_words(line).any(is_failure_word)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scene::{fail, failure_saying, pass};

    fn is_part_of(ours: &[Outcome], theirs: Outcome) -> bool {
        let passed = Outcome {
            tail: "collected 3 items\n0 errors".into(),
            ..pass()
        };
        let passing = PassingLines::of([passed].iter());
        let [ours, theirs] = [ours, &[theirs]].map(|runs| Signature::of(runs.iter(), &passing).unwrap());
        ours.is_part_of(&theirs)
    }

    #[test]
    fn times_pids_paths_addresses_and_colours_make_no_difference() {
        let ours = "Mon Dec 28 23:59:01 [812] error in /tmp/tmpabc/x.c at 0x7ffe12, took 950 ms\n4 errors";
        let theirs = "Tue Dec 29 00:00:07 [90] \x1b[31merror\x1b[0m in /tmp/tmpq/x.c at 0x55aa, took 1.2 s\nbuilt y";
        assert!(is_part_of(&[failure_saying(ours)], failure_saying(theirs)));
    }

    #[test]
    fn another_message_another_status_or_silence_is_another_failure() {
        let assertion = || failure_saying("Traceback:\nAssertionError: 3 != 4");
        assert!(!is_part_of(
            &[failure_saying("Traceback:\nImportError: no module")],
            assertion()
        ));
        assert!(!is_part_of(&[fail()], assertion()));
        let crash = Outcome {
            end: End::Exit(139),
            ..assertion()
        };
        assert!(!is_part_of(&[crash], assertion()));
    }

    #[test]
    fn lines_that_change_between_runs_and_further_failures_are_ignored() {
        let runs = ["FAIL parse\nerror: key ab", "FAIL parse\nerror: key cd"].map(failure_saying);
        assert!(is_part_of(
            &runs,
            failure_saying("FAIL parse\nFAIL print\nerror: key ef")
        ));
    }
}
