//! An incremental build that behaves unlike a clean one. Once one is found, only clean builds count.

use super::guard::{Guard, REPEATS};
use crate::evidence::{Observation, Seen};
use crate::filtered::{Case, Filtered};
use crate::node::Node;
use crate::request::Request;
use crate::tally::{Tally, any_mixed};

/// The most build errors that are tried again from clean, in case every commit words its error differently.
const ERRORS_CHECKED: usize = 8;
/// How many standard errors apart two failure rates must be. It is high because the test is made after every run.
const STANDARD_ERRORS: f64 = 3.5;

#[derive(Default)]
pub(super) struct StaleBuild {
    found: bool,
    /// The runs that would show whether a suspicious build is stale.
    requests: Vec<Request>,
}

impl Guard for StaleBuild {
    fn filter(&mut self, case: Case, filtered: &mut Filtered) {
        if case.settings.is_trusted() || !case.can_clean() {
            return;
        }
        self.compare_results(filtered);
        self.compare_errors(filtered);
        if self.found {
            filtered.findings.stale_builds = true;
            filtered.findings.clean_only = true;
            filtered.observations.retain(Observation::is_clean);
        } else {
            filtered.requests.append(&mut self.requests);
        }
    }
}

impl StaleBuild {
    /// A commit that showed both sides has a stale build, unless the test is flaky.
    fn compare_results(&mut self, filtered: &Filtered) {
        let by_build = Tally::by(&filtered.observations, |seen| (seen.node, seen.worker, seen.leftovers));
        let is_flaky = any_mixed(&by_build);
        let mut mixed = filtered.by_commit();
        mixed.retain(|_, tally| tally.is_mixed());
        for (node, all) in mixed {
            let clean = Tally::of(filtered.clean_at(node));
            if clean == all {
                continue;
            }
            if is_flaky {
                self.found |= rates_differ(clean, all - clean);
            } else if clean.total() >= REPEATS {
                self.found = true;
            } else if self.requests.is_empty() {
                // Repeats on an existing build are cheap, and may show flakiness before a clean build is paid for.
                let needs_clean = clean.total() > 0 || all.total() > REPEATS;
                self.requests.push(Request::once(node).clean_if(needs_clean));
            }
        }
    }

    /// Leftovers may also break a build, so each new error is tried once from clean.
    fn compare_errors(&mut self, filtered: &Filtered) {
        let mut errors = Vec::new();
        for skip in &filtered.observations {
            let Seen::Skip { error } = skip.seen else { continue };
            self.found |= !skip.is_clean() && works_when_clean(filtered, skip.node);
            if errors.contains(&error) {
                continue;
            }
            errors.push(error);
            if errors.len() <= ERRORS_CHECKED && !was_tried_clean(filtered, skip) {
                self.requests.push(Request::once(skip.node).clean_if(true));
            }
        }
    }
}

fn works_when_clean(filtered: &Filtered, node: Node) -> bool {
    let mut clean = filtered.clean_at(node).peekable();
    clean.peek().is_some() && clean.all(|seen| !seen.is_skip())
}

/// Whether this commit had a clean build, or a clean build of any commit had the same error.
fn was_tried_clean(filtered: &Filtered, skip: &Observation) -> bool {
    let mut clean = filtered.observations.iter().filter(|other| other.is_clean());
    clean.any(|other| other.node == skip.node || other.seen == skip.seen)
}

/// A z-test of two proportions.
fn rates_differ(clean: Tally, incremental: Tally) -> bool {
    let (n, m) = (clean.total() as f64, incremental.total() as f64);
    if n.min(m) < 3.0 {
        return false;
    }
    let pooled = (clean.new + incremental.new) as f64 / (n + m);
    let standard_error = (pooled * (1.0 - pooled) * (1.0 / n + 1.0 / m)).sqrt();
    let difference = clean.new as f64 / n - incremental.new as f64 / m;
    difference.abs() > STANDARD_ERRORS * standard_error
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::Side::{New, Old};
    use crate::fixture::Fixture;

    fn filter(fixture: &Fixture) -> Filtered {
        fixture.filtered_by(|case, filtered| StaleBuild::default().filter(case, filtered))
    }

    #[test]
    fn clean_runs_that_keep_disagreeing_retire_every_incremental_one() {
        let incremental = Fixture::line(10).leftovers(7).saw(2, Old, 1).saw(4, New, 1);
        let suspicious = incremental.leftovers(0).saw(4, Old, REPEATS - 1);
        let filtered = filter(&suspicious);
        assert!(!filtered.findings.stale_builds);
        assert_eq!(filtered.requests, [Request::once(4).clean_if(true)]);

        let filtered = filter(&suspicious.saw(4, Old, 1));
        assert!(filtered.findings.stale_builds && filtered.findings.clean_only);
        assert_eq!(filtered.observations.len(), REPEATS);
    }

    #[test]
    fn a_flaky_test_needs_a_clear_difference_in_rates() {
        let flaky = || {
            Fixture::line(10)
                .leftovers(7)
                .saw(4, New, 10)
                .saw(4, Old, 10)
                .leftovers(0)
        };
        assert!(!filter(&flaky().saw(4, Old, 6)).findings.stale_builds);
        assert!(filter(&flaky().saw(4, Old, 30)).findings.stale_builds);
    }

    #[test]
    fn each_build_error_is_tried_once_from_clean() {
        let broken = || Fixture::line(10).leftovers(7).skipped(3, 1).skipped(4, 1).leftovers(0);
        assert_eq!(filter(&broken()).requests, [Request::once(3).clean_if(true)]);

        let confirmed = filter(&broken().skipped(3, 1));
        assert!(confirmed.requests.is_empty() && !confirmed.findings.stale_builds);
        assert!(filter(&broken().saw(3, Old, 1)).findings.stale_builds);
    }
}
