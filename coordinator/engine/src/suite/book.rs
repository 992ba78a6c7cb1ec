//! The names and messages of a suite's tests, each stored once, and each step's results in terms of them.

use std::collections::HashMap;

use indexmap::IndexSet;

use super::tally::Tally;
use crate::outcome::TestReport;
use crate::verdict::signature;

/// Further messages of one test count as the last of these.
const MOST_MESSAGES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TestId(u32);

/// What one step showed of one test.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shown {
    Unasked,
    Passed,
    /// With the nth of the messages that this test has had.
    Failed(u8),
    /// Skipped, disabled or not there.
    Absent,
    /// The report broke off without it.
    CutOff,
}

pub struct Results {
    pub whole: bool,
    pub cut: bool,
    /// Only the tests that were asked for ran.
    pub is_partial: bool,
    pub tally: Tally,
    /// Sorted by test.
    shown: Vec<(TestId, Shown)>,
}

impl Results {
    pub fn of(&self, test: TestId) -> Shown {
        match self.shown.binary_search_by_key(&test, |&(test, _)| test) {
            Ok(place) => self.shown[place].1,
            // A run of fewer tests may get further than one of all that broke off.
            Err(_) if self.whole && !self.cut => Shown::Absent,
            Err(_) => Shown::Unasked,
        }
    }

    pub fn failed(&self) -> impl Iterator<Item = TestId> + '_ {
        let failed = self.shown.iter().filter(|(_, shown)| matches!(shown, Shown::Failed(_)));
        failed.map(|&(test, _)| test)
    }
}

#[derive(Default)]
pub struct TestBook {
    names: IndexSet<Box<str>>,
    /// The first of each kind of message, with a key that ignores numbers and paths.
    messages: HashMap<TestId, Vec<(Option<u64>, String)>>,
}

impl TestBook {
    pub fn enter(&mut self, report: &TestReport) -> Results {
        let missing = if report.cut { Shown::CutOff } else { Shown::Absent };
        let mut shown: Vec<(TestId, Shown)> = Vec::new();
        shown.extend(report.passed.iter().map(|name| (self.add(name), Shown::Passed)));
        shown.extend(report.missing.iter().map(|name| (self.add(name), missing)));
        for (name, message) in &report.failed {
            let test = self.add(name);
            shown.push((test, Shown::Failed(self.add_message(test, message))));
        }
        let tally = shown.iter().map(|&(_, shown)| shown).collect();
        shown.extend(report.loaded.iter().map(|name| (self.add(name), Shown::Passed)));
        shown.sort_unstable_by_key(|&(test, _)| test);
        shown.shrink_to_fit();
        Results {
            whole: report.whole,
            cut: report.cut,
            is_partial: !report.whole && !report.ran_others,
            tally,
            shown,
        }
    }

    fn add(&mut self, name: &str) -> TestId {
        self.find(name)
            .unwrap_or_else(|| TestId(self.names.insert_full(name.into()).0 as u32))
    }

    fn add_message(&mut self, test: TestId, message: &str) -> u8 {
        let key = signature::key(message);
        let known = self.messages.entry(test).or_default();
        let place = known.iter().position(|(other, _)| *other == key);
        if place.is_none() && known.len() < MOST_MESSAGES {
            known.push((key, message.to_owned()));
        }
        place.unwrap_or(known.len() - 1) as u8
    }

    pub fn find(&self, name: &str) -> Option<TestId> {
        self.names.get_index_of(name).map(|index| TestId(index as u32))
    }

    pub fn name(&self, test: TestId) -> &str {
        &self.names[test.0 as usize]
    }

    /// `number` is as in [`Shown::Failed`].
    pub fn message(&self, test: TestId, number: u8) -> &str {
        &self.messages[&test][usize::from(number)].1
    }
}

#[test]
fn messages_that_differ_only_in_numbers_are_one_and_only_a_complete_report_shows_absence() {
    let mut book = TestBook::default();
    let mut enter = |name: &str, message: &str, whole, cut| {
        book.enter(&TestReport {
            whole,
            cut,
            failed: vec![(name.to_owned(), message.to_owned())],
            ..TestReport::default()
        })
    };
    let reports = [
        enter("a", "got 1", true, false),
        enter("a", "no such key", true, false),
        enter("a", "got 25", true, false),
        enter("b", "", true, false),
        enter("b", "", true, true),
        enter("b", "", false, false),
    ];
    let a = book.find("a").unwrap();
    use Shown::{Absent, Failed, Unasked};
    assert_eq!(
        reports.map(|results| results.of(a)),
        [Failed(0), Failed(1), Failed(0), Absent, Unasked, Unasked]
    );
    assert_eq!(book.message(a, 1), "no such key");
}
