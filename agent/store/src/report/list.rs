//! The tests of one run, gathered from its reports.

use std::collections::{BTreeMap, BTreeSet};

use polysect_proto::{FailedTest, TestReport};
use polysect_text::{bytes, safe};

use super::Error;
use crate::limits;

const MESSAGE_CHARS: usize = 160;

/// If two tests have one name, the greater status stands for both. So a name has passed only if all of them have.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Passed,
    /// Skipped, disabled or expected to fail.
    NotRun,
    Failed(String),
}

impl Status {
    /// Keeps the first line of the message.
    pub(super) fn failed(message: &str) -> Self {
        let line = message.trim().lines().next().unwrap_or_default();
        Self::Failed(safe::line(&line.chars().take(MESSAGE_CHARS).collect::<String>()))
    }
}

#[derive(Default)]
pub struct TestList {
    /// A report breaks off.
    pub cut: bool,
    by_name: BTreeMap<String, Status>,
    /// The classes with a test that ran.
    classes: BTreeSet<String>,
    bytes_read: u64,
}

impl TestList {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Status)> {
        self.by_name.iter().map(|(name, status)| (name.as_str(), status))
    }

    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    pub(super) fn count_bytes(&mut self, size: u64) -> Result<(), Error> {
        self.bytes_read += size;
        if self.bytes_read > limits::REPORT {
            return Err(Error::PastLimit(bytes(limits::REPORT)));
        }
        Ok(())
    }

    pub(super) fn add(&mut self, name: &str, status: Status) -> Result<(), Error> {
        let name = one_line(name);
        if !name.is_empty() {
            let known = self.by_name.entry(name).or_insert(Status::Passed);
            if status > *known && !matches!(known, Status::Failed(_)) {
                *known = status;
            }
        }
        if self.by_name.len() > limits::REPORT_TESTS {
            return Err(Error::PastLimit(format!("{} tests", limits::REPORT_TESTS)));
        }
        Ok(())
    }

    /// A module that cannot be loaded is reported as one failed test. Where its tests ran, that test has passed.
    pub(super) fn add_class(&mut self, class: &str) {
        let class = one_line(class);
        let ends = class.rmatch_indices('.').map(|(dot, _)| dot).take(limits::REPORT_DEPTH);
        for end in [class.len()].into_iter().chain(ends) {
            if end == 0 || self.classes.contains(&class[..end]) {
                break;
            }
            self.classes.insert(class[..end].to_owned());
        }
    }

    /// What the run says of the `wanted` tests, or of all if there are none.
    pub fn into_report(mut self, wanted: &[String]) -> Result<TestReport, Error> {
        self.classes.retain(|class| !self.by_name.contains_key(class));
        let mut ran_others = false;
        if !wanted.is_empty() {
            let classes = std::mem::take(&mut self.classes);
            let mut all = std::mem::take(&mut self.by_name);
            let status = |name: &String| match all.remove(name) {
                None if classes.contains(name) => (name.clone(), Status::Passed),
                status => (name.clone(), status.unwrap_or(Status::NotRun)),
            };
            self.by_name = wanted.iter().map(status).collect();
            ran_others = all.values().any(|status| *status == Status::Passed);
        }
        let mut report = TestReport {
            whole: wanted.is_empty(),
            cut: self.cut,
            ran_others,
            loaded: self.classes.into_iter().collect(),
            ..TestReport::default()
        };
        for (name, status) in self.by_name {
            match status {
                Status::Passed => report.passed.push(name),
                Status::Failed(message) => report.failed.push(FailedTest { name, message }),
                Status::NotRun if report.whole => {}
                Status::NotRun => report.missing.push(name),
            }
        }
        if report.failed.iter().map(|test| test.name.len() as u64).sum::<u64>() > limits::FAILING_NAMES {
            let limit = bytes(limits::FAILING_NAMES);
            return Err(Error::PastLimit(format!("{limit} for the names of failing tests")));
        }
        Ok(report)
    }
}

/// A name must fit on one line of `BISECT_TESTS`.
fn one_line(name: &str) -> String {
    if name.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        name.trim().to_owned()
    } else {
        safe::line(name.trim())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(tests: &[(&str, Status)]) -> TestList {
        let mut list = TestList::default();
        for (name, status) in tests {
            list.add(name, status.clone()).unwrap();
        }
        list
    }

    #[test]
    fn a_repeated_name_has_passed_only_if_each_has() {
        let tests = [
            ("a", Status::Passed),
            ("a", Status::failed("first\nsecond")),
            ("a", Status::Passed),
            ("b", Status::NotRun),
            ("b", Status::Passed),
            ("c\nd", Status::Passed),
        ];
        let report = list(&tests).into_report(&[]).unwrap();
        assert_eq!((&*report.failed[0].name, &*report.failed[0].message), ("a", "first"));
        assert_eq!((report.passed, report.whole), (vec!["c d".to_owned()], true));
    }

    #[test]
    fn only_the_wanted_tests_are_reported_and_a_module_passes_where_its_tests_ran() {
        let mut list = list(&[("m.C.a", Status::Passed), ("m.C.b", Status::failed(""))]);
        list.add_class("m.C");
        let report = list.into_report(&["gone", "m", "m.C.a"].map(String::from)).unwrap();
        assert_eq!(report.passed, ["m", "m.C.a"]);
        assert_eq!(report.missing, ["gone"]);
        assert!(report.failed.is_empty() && !report.whole);
    }

    #[test]
    fn reports_past_a_limit_are_refused() {
        let mut tests = list(&[(&"x".repeat(limits::FAILING_NAMES as usize + 1), Status::failed(""))]);
        assert!(tests.count_bytes(limits::REPORT).is_ok());
        let errors = [tests.count_bytes(1).unwrap_err(), tests.into_report(&[]).unwrap_err()];
        let expected = [
            "is past the limit of 256 MiB",
            "is past the limit of 8 MiB for the names of failing tests",
        ];
        assert_eq!(errors.map(|error| error.to_string()), expected);
    }
}
