//! The tests that are searched, in groups. Tests whose results agree so far are one group, with one search.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use super::book::{Results, Shown, TestId};
use crate::case::{Case, Observation};
use crate::verdict::meaning::Verdict;

#[derive(Default)]
pub struct Group {
    /// In the order of their names.
    pub tests: Vec<TestId>,
    /// One for each of the ledger's steps.
    pub shown: Vec<Shown>,
}

/// None unless the step's report counts.
pub fn results<'a>(seen: &Observation<'a>) -> Option<&'a Results> {
    seen.step.results.as_ref().filter(|_| seen.verdict == Verdict::Results)
}

/// The reports of all tests at the bad end.
pub fn whole_reports(steps: Case<'_>) -> impl Iterator<Item = &Results> {
    let reports = steps.at(steps.bad_end()).filter_map(|seen| results(&seen));
    reports.filter(|results| results.whole)
}

/// The tests that have failed at the bad end. The largest group comes first.
pub fn of(steps: Case) -> Vec<Group> {
    let ledger = steps.ledger;
    let failed: HashSet<TestId> = whole_reports(steps).flat_map(Results::failed).collect();
    let mut tests = Vec::from_iter(failed);
    tests.sort_unstable();
    let mut classes = vec![0; tests.len()];
    let reports: Vec<Option<&Results>> = (0..steps.judged.steps.len())
        .map(|index| results(&steps.step(index)?))
        .collect();
    for report in reports.iter().flatten() {
        refine(&mut classes, tests.iter().map(|&test| report.of(test)));
    }
    for given in ledger
        .actions
        .answers
        .iter()
        .filter(|given| !given.answer.tests.is_empty())
    {
        let named = given.answer.tests.iter().filter_map(|name| ledger.tests.find(name));
        let named: HashSet<TestId> = named.collect();
        refine(&mut classes, tests.iter().map(|test| named.contains(test)));
    }

    let mut groups: Vec<Group> = Vec::new();
    for (&test, &class) in tests.iter().zip(&classes) {
        if class == groups.len() {
            let shown = |report: &Option<&Results>| report.map_or(Shown::Unasked, |report| report.of(test));
            groups.push(Group {
                tests: Vec::new(),
                shown: reports.iter().map(shown).collect(),
            });
        }
        groups[class].tests.push(test);
    }
    for group in &mut groups {
        group.tests.sort_by_key(|&test| ledger.tests.name(test));
    }
    groups.sort_by_key(|group| Reverse(group.tests.len()));
    groups
}

/// Splits the classes whose members differ. Classes are numbered in the order of their first members.
fn refine<T: Copy + Hash + Eq>(classes: &mut [usize], features: impl Iterator<Item = T>) {
    let mut numbers = HashMap::new();
    let mut latest = None;
    for (class, feature) in classes.iter_mut().zip(features) {
        let key = (*class, feature);
        // Neighbours are mostly alike, which saves most of the hashing.
        let (_, number) = *latest.insert(latest.filter(|&(other, _)| other == key).unwrap_or_else(|| {
            let next = numbers.len();
            (key, *numbers.entry(key).or_insert(next))
        }));
        *class = number;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scene::{Scene, suite};

    fn names(scene: &Scene) -> Vec<String> {
        scene.read(|case, _| {
            let names = |group: &Group| group.tests.iter().map(|&test| case.ledger.tests.name(test)).collect();
            of(case).iter().map(names).collect()
        })
    }

    #[test]
    fn the_tests_that_fail_at_the_bad_end_are_one_group_until_they_differ() {
        let mut scene = Scene::suite(10);
        assert_eq!(names(scene.ran(4, suite("abcd", "e"))), [""; 0]);
        assert_eq!(names(scene.ran(9, suite("e", "abc"))), ["abc"]);
        assert_eq!(names(scene.ran(6, suite("ac", "b"))), ["ac", "b"]);
    }
}
