//! Counting results.

use polysect_search::Node;

use super::book::Shown;
use crate::case::Case;
use crate::spec::Mark;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub passed: usize,
    pub failed: usize,
    /// Asked for, with no result.
    pub missing: usize,
}

impl Tally {
    pub fn results(self) -> usize {
        self.passed + self.failed
    }

    /// Of the runs at these commits.
    pub(crate) fn at(case: Case, nodes: &[Node]) -> Self {
        let runs = case.observations().filter(|seen| nodes.contains(&seen.node));
        runs.map(|seen| match seen.side.map(|side| case.spec.mark(side)) {
            Some(Mark::Good) => Shown::Passed,
            Some(Mark::Bad) => Shown::Failed(0),
            None => Shown::Absent,
        })
        .collect()
    }

    pub(crate) fn add(&mut self, shown: Shown) {
        match shown {
            Shown::Passed => self.passed += 1,
            Shown::Failed(_) => self.failed += 1,
            Shown::Absent | Shown::CutOff => self.missing += 1,
            Shown::Unasked => {}
        }
    }
}

impl FromIterator<Shown> for Tally {
    fn from_iter<T: IntoIterator<Item = Shown>>(results: T) -> Self {
        let mut tally = Self::default();
        results.into_iter().for_each(|shown| tally.add(shown));
        tally
    }
}
