//! Several culprits, and the tests that have none, in plain sentences.

use polysect_proto::{Cause, Status, Tally, Unexplained, short};
use polysect_text::count;

use crate::summary;

/// Such as `3 culprits for 180 tests; 20 tests have none`.
pub fn overview(status: &Status) -> String {
    let mut words = count(status.culprits.len(), "culprit");
    // With `--all`, a test may have several.
    let mut tests: Vec<&String> = status.culprits.iter().flat_map(|cause| &cause.tests).collect();
    tests.sort_unstable();
    tests.dedup();
    if !tests.is_empty() {
        words += &format!(" for {}", count(tests.len(), "test"));
    }
    match status.unexplained.iter().map(|group| group.tests.len()).sum() {
        0 => words,
        1 => words + "; 1 test has none",
        tests => format!("{words}; {tests} tests have none"),
    }
}

/// What follows the commit's name, as in `broke 120 tests`.
pub fn deed(status: &Status, cause: &Cause) -> String {
    let verb = if status.spec().find_fix { "mended" } else { "broke" };
    let again = if cause.reverted.is_empty() { "" } else { "also " };
    match cause.tests.len() {
        _ if cause.step.is_some() => "moved the number".to_owned(),
        0 => format!("{again}{verb} the test"),
        tests => format!("{again}{verb} {}", count(tests, "test")),
    }
}

/// What the blame rests on, and what else is known of the culprit.
pub fn evidence(status: &Status, cause: &Cause) -> Vec<String> {
    let mut sentences = vec![summary::how_sure(status, cause.verified, cause.confidence) + "."];
    if let Some(shift) = &cause.step {
        sentences.push(summary::describe_shift(shift));
        return sentences;
    }
    let test = if cause.tests.len() > 1 {
        "The first test"
    } else {
        "The test"
    };
    let parents = if cause.commit().parents.len() > 1 {
        "parents"
    } else {
        "parent"
    };
    let mut runs = format!(
        "{test} {} at this commit, and {} at its {parents}",
        failures(cause.at_culprit),
        failures(cause.at_parents)
    );
    if !cause.reverted.is_empty() {
        let reverted: Vec<&str> = cause.reverted.iter().map(|hash| short(hash)).collect();
        runs += &format!(", with {} reverted", reverted.join(" and "));
    }
    sentences.push(runs + ".");
    match &*cause.revert {
        "" => {}
        "mends" if !cause.reverted.is_empty() => sentences.push("With this reverted too, no cause is left.".to_owned()),
        "does-not-mend" if status.spec().all => {}
        result => sentences.push(summary::describe_revert(status, result)),
    }
    sentences
}

fn failures(tally: Option<Tally>) -> String {
    let Tally { passed, failed, .. } = tally.unwrap_or_default();
    match passed + failed {
        0 => "was not run".to_owned(),
        runs => format!("failed in {failed} of {}", count(runs as usize, "run")),
    }
}

/// The tests that have no culprit, by reason. Each reason comes with a heading such as `Flaky (6 tests)`.
pub fn unexplained(status: &Status) -> Vec<(String, &[Unexplained])> {
    let by_reason = status.unexplained.chunk_by(|a, b| a.reason == b.reason);
    let heading = |groups: &[Unexplained]| {
        let title = match &*groups[0].reason {
            "always-failed" => "Always failed",
            "flaky" => "Flaky everywhere",
            "new" => "New in the range",
            _ => "Undecided",
        };
        let tests = groups.iter().map(|group| group.tests.len()).sum();
        format!("{title} ({})", count(tests, "test"))
    };
    by_reason.map(|groups| (heading(groups), groups)).collect()
}

/// Each test of these groups, with the words that follow its name.
pub fn tests_of(groups: &[Unexplained]) -> impl Iterator<Item = (&str, &str)> + Clone {
    groups
        .iter()
        .flat_map(|group| group.tests.iter().map(|test| (test.as_str(), group.message.as_str())))
}
