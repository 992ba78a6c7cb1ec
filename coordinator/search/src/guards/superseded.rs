//! A commit with several results from a trusted test. They cannot be averaged, so only the latest counts.

use std::collections::BTreeSet;

use super::guard::Guard;
use crate::filtered::{Case, Filtered};

pub(super) struct Superseded;

impl Guard for Superseded {
    fn filter(&mut self, case: Case, filtered: &mut Filtered) {
        if !case.settings.is_trusted() {
            return;
        }
        let mut commits = BTreeSet::new();
        filtered.observations.reverse();
        filtered.observations.retain(|seen| commits.insert(seen.node));
        filtered.observations.reverse();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::Side::{self, New, Old};
    use crate::fixture::Fixture;

    fn sides(fixture: &Fixture) -> Vec<Side> {
        let filtered = fixture.filtered_by(|case, filtered| Superseded.filter(case, filtered));
        filtered.observations.iter().filter_map(|seen| seen.side()).collect()
    }

    #[test]
    fn only_a_trusted_test_loses_its_earlier_results() {
        let repeated = Fixture::line(10).saw(4, Old, 1).saw(2, Old, 1).saw(4, New, 1);
        assert_eq!(sides(&repeated), [Old, Old, New]);
        assert_eq!(sides(&repeated.trusted()), [Old, New]);
    }
}
